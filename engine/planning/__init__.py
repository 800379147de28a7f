"""From an experiment file to its cells, with names resolved and limits checked. Nothing here simulates."""
