"""What goes wrong: incidents, and the dependencies that jobs call."""
