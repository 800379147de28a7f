"""The short way to try a change: the main settings of each job type and pool, beside today's values."""

from contextlib import suppress
from textwrap import shorten
from typing import Any

from django import forms

import engine
from engine.importing.precedence import with_value
from engine.planning.cells import overrides_of
from engine.spec.errors import KeyPath, spec_error
from engine.spec.matrix import BACKOFFS, PLAIN_WAITS
from engine.spec.parsing import to_data
from engine.spec.values import parse_time
from engine.units import show_time
from experiments.builder.starters import A_CHANGE
from experiments.traces.today import JobSettings, Today
from experiments.traces.typed_figures import read_figure

Data = dict[str, Any]
_BACKOFFS = ("fixed", "exp", "full")
_FROM_FIRST_WAIT = ("fixed", "linear", "exponential")
_FIGURE_OF_KEY = {"base": "retry_waits"}  # The other keys have their figures' names.


def _at_wait(job: JobSettings) -> KeyPath:
    return "policies", 1, *job.path, "retry", "base"


class ChangeForm(forms.Form):
    """An empty box keeps today's value. The engine checks the values, so its limits are stated once."""

    def __init__(self, posted: Any, experiment: Data) -> None:
        super().__init__(posted)
        self._experiment, self.today = experiment, Today(engine.parse(engine.Experiment, experiment))
        self._boxes: dict[KeyPath, str] = {}  # By the key of the policy that each one sets.
        for row, job in enumerate(self.today.jobs):
            self._box(f"attempts-{row}", f"Attempts of {job.name}", (*job.path, "retry", "max_attempts"))
            self._box(f"wait-{row}", f"First retry wait of {job.name}", (*job.path, "retry", "base"))
            growths = {key: BACKOFFS[key].label for key in _BACKOFFS}
            self._select(f"backoff-{row}", f"Backoff of {job.name}", growths)
            self._box(f"timeout-{row}", f"Timeout of {job.name}", (*job.path, "timeout"))
            self._select(f"ack-{row}", f"Acknowledgement of {job.name}", {"early": "early", "late": "late"})
        system = self.today.system
        for row, (pool, is_scaled) in enumerate(self.today.pools):
            for key in ["workers"] * (not is_scaled) + ["concurrency"] * (not (system and system.runs_one_job)):
                self._box(f"{key}-{row}", f"{key.capitalize()} of {pool.name}", ("pools", row, key))
        self._box("lease", "Lease", ("delivery", "lease"))
        self._box("load", "Traffic", ("scenario", "load"))

    def _box(self, name: str, label: str, path: KeyPath) -> None:
        self._boxes[path] = name
        widget = forms.TextInput({"aria-label": label, "autocomplete": "off"})
        self.fields[name] = forms.CharField(label=label, required=False, max_length=40, widget=widget)

    def _select(self, name: str, label: str, choices: dict[str, str]) -> None:
        widget = forms.Select({"aria-label": label})
        self.fields[name] = forms.ChoiceField(
            label=label, choices={"": "as today"} | choices, required=False, widget=widget
        )

    def clean(self) -> Data:
        for path, name in self._boxes.items():
            key = str(path[-1])
            try:
                self.cleaned_data[name] = read_figure(_FIGURE_OF_KEY.get(key, key), self.cleaned_data.get(name, ""))
            except ValueError as error:
                self.add_error(name, str(error))
        return self.cleaned_data

    @property
    def job_rows(self) -> list[tuple[str, list[tuple[list[forms.BoundField], str]]]]:
        """Each job type, with the boxes and today's value of each setting but the lease."""
        columns = (["attempts"], ["wait", "backoff"], ["timeout"], ["ack"])
        return [
            (
                job.name,
                [([self[f"{k}-{row}"] for k in keys], now) for keys, now in zip(columns, job.values, strict=False)],
            )
            for row, job in enumerate(self.today.jobs)
        ]

    @property
    def pool_rows(self) -> list[tuple[str, list[tuple[list[forms.BoundField], object]]]]:
        def boxes(name: str) -> list[forms.BoundField]:
            return [self[name]] if name in self.fields else []

        return [
            (
                pool.name,
                [
                    (boxes(f"workers-{row}"), "autoscaled" if is_scaled else pool.workers),
                    (boxes(f"concurrency-{row}"), pool.concurrency),
                ],
            )
            for row, (pool, is_scaled) in enumerate(self.today.pools)
        ]

    @property
    def leases(self) -> list[str]:
        return list(dict.fromkeys(job.values[-1] for job in self.today.jobs))

    def experiment(self) -> engine.Experiment:
        """Today's settings, and the change of them. Raises SpecError."""
        today, typed = self._experiment["policies"][0], self.cleaned_data
        change = to_data(self.today.policy) | {"name": A_CHANGE}
        for row, job in enumerate(self.today.jobs):
            for keys, value in self._of_job(job, row).items():
                with_value(change, (*job.path, *keys.split(".")), value)
        if typed["lease"]:
            own = overrides_of(self.today.policy, "policy.delivery.lease")
            for place in ((), *own):
                with_value(change, (*place, "delivery", "lease"), typed["lease"])
        pools = [*map(to_data, self.today.all_pools)]
        for path, name in self._boxes.items():
            if path[0] == "pools" and typed[name]:
                pools[int(path[1])][str(path[2])] = typed[name]
                change["pools"] = pools
        is_changed = any(text for name, text in typed.items() if name != "load")
        if not (is_changed or typed["load"]):
            raise spec_error((), "type at least one new value")
        scenario = self._experiment["scenario"] | ({"load": typed["load"]} if typed["load"] else {})
        said = ", ".join(f"{self[name].label}: {text}" for name, text in typed.items() if text)
        name = shorten(f"{self._experiment['name'][:60]} ({said})", 120, placeholder="…)")
        data = self._experiment | {"name": name, "scenario": scenario, "policies": [today, change][: 1 + is_changed]}
        return engine.parse(engine.Experiment, data)

    def _of_job(self, job: JobSettings, row: int) -> Data:
        attempts, wait, backoff, timeout, ack = (
            self.cleaned_data[f"{key}-{row}"] for key in ("attempts", "wait", "backoff", "timeout", "ack")
        )
        typed = {"retry.max_attempts": attempts, "retry.base": wait, "timeout": timeout, "delivery.ack": ack}
        changes: Data = {key: text for key, text in typed.items() if text}
        retry, at = job.rules.retry, _at_wait(job)
        is_first_wait = retry.curve in _FROM_FIRST_WAIT and not retry.offset and job.rules.delivery.on.error == "retry"
        if wait and not (backoff or is_first_wait):
            raise spec_error(at, "today's waits do not grow from a first one, so also choose a backoff")
        if backoff and not (wait or is_first_wait):
            raise spec_error(at, "is needed with a new backoff")
        is_capped = is_rounded_away = False
        with suppress(ValueError):  # The engine says what is wrong with it.
            is_capped = retry.cap is not None and parse_time(wait) > retry.cap
            is_rounded_away = bool(retry.round and parse_time(wait) % retry.round)
        if is_capped and not backoff:
            longest = f"today's longest wait, {show_time(retry.cap or 0)}"
            raise spec_error(at, f"is above {longest}; choose a backoff too, which then has no such limit")
        if is_rounded_away:
            changes["retry.round"] = "none"
        if backoff:
            keys = PLAIN_WAITS | {"curve": BACKOFFS[backoff].curve, "jitter": BACKOFFS[backoff].jitter}
            changes |= {f"retry.{key}": value for key, value in keys.items()} | {"delivery.on.error": "retry"}
            changes |= {"retry.cap": "none"} if is_capped else {}
        return changes

    def refuse(self, error: engine.SpecError) -> None:
        for problem in error.problems:
            path = problem.path[2:] if problem.path[:1] == ("policies",) else problem.path
            name = next((name for at, name in self._boxes.items() if path[: len(at)] == at), None)
            self.add_error(name, problem.message if name else str(problem))
