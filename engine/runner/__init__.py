"""Takes the kernel through runs, and adds their figures up."""
