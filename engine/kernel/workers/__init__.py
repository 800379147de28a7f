"""The workers' side: which worker gets a job, its attempts, and workers coming and going."""
