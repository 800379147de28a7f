"""The commands that need no database. Each handler is imported only when its command runs."""
