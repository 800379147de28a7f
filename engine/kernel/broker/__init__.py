"""The broker's side: jobs, queues, deliveries, leases, retries and what holds jobs back."""
