"""What an experiment gives, and the conclusions drawn from it."""
