"""The outages and slowdowns that a trace's attempts show."""

from engine.importing.inference.episodes import Episode, Timeline
from engine.importing.inference.outages import outages_in
from engine.importing.inference.slowdowns import slowdowns_in, with_timeouts
from engine.traces.own_attempts import OwnAttempts


def episodes_in(attempts: OwnAttempts) -> list[Episode]:
    lines = [Timeline(attempts, kind, places) for kind, (places, _) in enumerate(attempts.by_start)]
    slowdowns, outages = [slowdowns_in(line) for line in lines], []
    for outage in outages_in(lines):
        own = slowdowns[outage.type]
        for place, slowdown in enumerate(own):
            if both := with_timeouts(lines[outage.type], slowdown, outage, own):
                own[place] = both
                break
        else:
            outages.append(outage)
    return outages + [each for own in slowdowns for each in own]
