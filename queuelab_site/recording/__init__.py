"""`queuelab record`: listens to a running queue system, and writes its jobs and settings to a file.

It connects to an address that a user gives, so only the command line may import it, and never the site.
"""
