"""A sandbox as it is now, as plain data for the API, the page and `queuelab watch`."""

from typing import Any

from engine import replay
from engine.spec.incidents import Lasting, end_of
from engine.spec.parsing import to_data
from experiments.sandbox import limits
from experiments.sandbox.actions import bodies_of, dead_letters, is_generating
from experiments.sandbox.transactions import Turn


def controls(turn: Turn) -> dict[str, Any]:
    row = vars(turn.sandbox) | turn.changes
    return {
        "clock": turn.now_us / 1e6,
        "length": turn.script.length_us / 1e6,
        "running": row["running"],
        "speed": row["speed"],
        "generating": is_generating(turn),
        "actions": turn.script.count,
        "most_actions": limits.MAX_ACTIONS,
        "closed": turn.why_closed(),
    }


def lasting_now(turn: Turn) -> list[Lasting]:
    """The incidents that have begun and not ended, other than a stopped generator."""
    now, script = turn.now_us / 1e6, turn.script
    lasting = (each for each in (*script.own.incidents, *script.rare) if isinstance(each, Lasting))
    return [each for each in lasting if each.at <= now < end_of(each)]


def state(turn: Turn) -> dict[str, Any]:
    moment = replay.moment(turn.run, turn.now_us)
    return controls(turn) | {
        "jobs": int(turn.run.simulator.state["arrived"]),
        "dead_letters": len(dead_letters(turn)),
        "incidents": [to_data(each) for each in lasting_now(turn)],
        **{key: moment[key] for key in ("totals", "queues", "pools", "dependencies")},
    }


def letters(turn: Turn, jobs: list[int]) -> list[dict[str, Any]]:
    table, names, bodies = turn.run.simulator.table, turn.run.setup.resolved.type_names, bodies_of(turn, jobs)
    return [
        {
            "id": job,
            "type": names[table("arrivals")[job]["type"]],
            "attempts": int(table("jobs")[job]["attempts"]),
            "died_at": int(table("jobs")[job]["ended_us"]) / 1e6,
            "body": bodies.get(job),
        }
        for job in jobs
    ]
