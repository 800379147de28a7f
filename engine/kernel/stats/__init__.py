"""What is measured during a run, and at its end."""
