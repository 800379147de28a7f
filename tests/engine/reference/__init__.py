"""A slow, obvious simulator, as an oracle for the kernel. It shares no code with it.

It has no heap and no tricks: at each instant it looks through everything, and every heartbeat, poll and autoscaler tick
really happens. Start at `loop.py`.

It does not know batches, breakers, weights, retry budgets, retries that wait in a slot, adaptive leases, bad workers,
ejection, surges, cancellations, outside consumers, `expiry_hits`, or queues that differ in `prefetch` or `poll`.
`coverage.py` has the combinations that it does not follow. It may break three rare ties otherwise than the kernel: two
copies of one job that fall due, start or end in the same instant; two limits on the jobs that workers hold that gain
room in the same instant; and a call that gets its connection just as an outage ends.
"""
