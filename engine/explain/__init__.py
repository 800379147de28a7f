"""Settings in plain words, and advice on those that clash."""
