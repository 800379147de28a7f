"""What `queuelab watch` draws, from the API's answers. Users' text is never read as markup or as an escape code."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from engine.units import counted, show_number, show_time
from queuelab_site.commands.table import aligned

BAR_WIDTH, NAME_WIDTH = 20, 40
# Each differs in shape as well as in colour.
WORKERS = {
    "busy": ("■", "blue"),
    "idle": ("□", "dim"),
    "down": ("x", "red"),
    "cut_off": ("~", "magenta"),
    "ejected": ("!", "magenta"),
    "stopping": ("v", "yellow"),
}


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _name(text: str) -> str:
    return printable(text if len(text) <= NAME_WIDTH else f"{text[: NAME_WIDTH - 1]}…")


def _screen(*lines: Text | str) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(
        Text(each) if isinstance(each, str) else each for each in lines
    )


def _table(rows: list[list[str]]) -> Iterator[Text]:
    return (Text(line, "" if number else "dim") for number, line in enumerate(aligned(rows)))


def experiments(url: str, running: int, queued: int, shown: list[dict[str, Any]]) -> Text:
    rows = [["experiment", "status", "done", ""]]
    for each in shown:
        filled = int(each["progress"] * BAR_WIDTH)
        bar = "█" * filled + "░" * (BAR_WIDTH - filled)
        ending = printable(each["failure"] or each["headline"]) if each["finished_at"] else bar
        rows.append([_name(each["name"]), each["status"], f"{int(each['progress'] * 100)}%", ending])
    head = Text(f"{url}: {running:,} running, {queued:,} queued", "bold")
    return _screen(head, "", *(_table(rows) if shown else ["No experiments yet."]))


def sandbox(state: dict[str, Any]) -> Text:
    minutes, seconds = divmod(int(state["clock"]), 60)
    facts = [
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
        f"running at {state['speed']:g}×" if state["running"] else "paused",
        f"generator {'on' if state['generating'] else 'off'}",
        counted(state["actions"], "action"),
        counted(state["dead_letters"], "dead letter"),
    ]
    places = list(state["totals"])
    queues = state["queues"] + [{"name": "all", **state["totals"]}] * (len(state["queues"]) > 1)
    rows = [[_name(queue["name"]), *(show_number(queue[place]) for place in places), ""] for queue in queues]
    return _screen(
        Text(_name(state["name"]), "bold"),
        " · ".join(facts),
        "",
        *_table([["queue", *places, ""], *rows]),
        "",
        *(line for pool in state["pools"] for line in _pool(pool)),
        *map(_dependency, state["dependencies"]),
        *(_incident(each, state["clock"]) for each in state["incidents"][-5:]),
        *([Text(printable(state["closed"]), "red")] if state["closed"] else []),
    )


def _pool(pool: dict[str, Any]) -> Iterator[Text | str]:
    counts = [
        f"{WORKERS[name][0]} {count:,} {name.replace('_', ' ')}" for name, count in pool["counts"].items() if count
    ]
    load = f"{pool['busy']:,} of {counted(pool['slots'], 'slot')} busy"
    yield "   ".join([f"{_name(pool['name'])}: {load}", *counts])
    if pool["workers"]:
        yield Text.assemble("  ", *(WORKERS[worker["state"]] for worker in pool["workers"]))


def _dependency(dependency: dict[str, Any]) -> str:
    breaker = f", breaker {dependency['circuit']}" if dependency["circuit"] else ""
    return f"{_name(dependency['name'])}: {counted(dependency['calls'], 'call')}{breaker}"


def _incident(incident: dict[str, Any], clock: float) -> Text:
    target = next((f" of {_name(incident[key])}" for key in ("dependency", "pool", "type") if incident.get(key)), "")
    return Text(
        f"{incident['kind']}{target}: {show_time(incident['at'] + incident['duration'] - clock)} left", "yellow"
    )
