"""The combinations in which the reference does not follow the kernel."""


def _is_parked_on(limit, setup):
    """Whether single jobs wait for it in the broker, and not a whole queue."""
    is_whole_queue = limit.routes == setup.routes_of_queue[setup.routes[limit.routes[0]].queue]
    all_wait = all(setup.routes[route].rules.limits.throttled == "wait" for route in limit.routes)
    return limit.limits.per == "key" or (limit.limits.per == "fleet" and not (is_whole_queue and all_wait))


def is_known(setup):
    policy, limits = setup.policy, setup.limits
    # Each such queue has a window of its own on the worker, as if it differed in prefetch.
    is_limited = not policy.delivery.prefetch and any(each.limits.per == "worker" for each in limits)
    if (len(setup.rules) > 1 and is_limited) or len({not each.partitions for each in setup.rules}) > 1:
        return False
    if setup.billed_by_use:  # It prices every pool by the time for which its workers are provisioned.
        return False
    # Jobs that the broker has set aside for one limit come back in an order of their own under these.
    sets_aside = any(_is_parked_on(each, setup) for each in limits) or any(each.partitions for each in setup.rules)
    return not (sets_aside and any(each.order == "fair" or each.lifo_above is not None for each in setup.rules))
