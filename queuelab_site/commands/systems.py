"""`presets` and `export`: from a real system's settings, and back to them."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path

import engine
from engine import gallery, presets
from engine.explain.describe import describe_policy
from engine.export import TITLES
from engine.export import export as export_to
from engine.export.candidates import Candidate, as_written, today_in
from engine.export.document import Document
from engine.files import MAX_FILE_BYTES, dumps, read_data
from engine.gallery import file_or_example
from engine.planning.contradictions import check_policy
from engine.spec.errors import Problem, SpecError, spec_error, unknown
from engine.spec.experiment import PolicyFile
from engine.spec.policy import Policy
from engine.units import listed


def list_presets(options: Namespace) -> int:
    if options.name is None:
        for each in map(presets.preset, presets.NAMES):
            print(f"{each.name:15}  {each.title} ({each.version}). {each.evidence}\n{'':15}  {each.summary}")
        return 0
    if options.name not in presets.NAMES:
        raise spec_error((), unknown("preset", options.name, presets.NAMES))
    chosen = presets.preset(options.name)
    lines = [f"{chosen.title} ({chosen.version}). {chosen.evidence}", describe_policy(Policy(preset=options.name))]
    for heading, items in (("Only approximated:", chosen.approximations), ("Sources:", chosen.sources)):
        lines += ["", heading, *(f"- {item}" for item in items)]
    print("\n".join(f"# {line}".rstrip() for line in lines), end="\n\n")
    print(dumps(engine.parse(PolicyFile, {"policies": [{"name": chosen.name} | chosen.settings]}))[0], end="")
    return 0


def export(options: Namespace) -> int:
    if (system := options.to.lower()) not in TITLES:
        raise spec_error(("--to",), f"must be one of {', '.join(TITLES)}, not {options.to!r}")
    experiment = None
    if policies := _policies_alone(options.file):
        chosen, baseline = _among_policies(policies, options)
    else:
        experiment = file_or_example(options.file)
        chosen, baseline = _among_cells(experiment, options)
    exported = export_to(chosen, system, baseline, options.whole)
    if options.nearest:
        _write_trial(exported, experiment, options)
    print(json.dumps(exported.to_data(), indent=2) + "\n" if options.json else exported.text, end="")
    if baseline and not exported.baseline:
        _warn(f'"{baseline.name}" does not run on {exported.title}, so this is a new configuration, not a change.')
    if exported.changes_nothing:
        print(f"{exported.summary} For the whole configuration, add --whole.", file=sys.stderr)
    for caution in exported.cautions:
        _warn(caution)
    if exported.gaps:
        _warn(f"this differs from the policy, because {exported.title} cannot express:")
        print("\n".join(f"  - {gap}" for gap in exported.gaps), file=sys.stderr)
        if not options.nearest:
            print("To simulate the nearest policy that it can, add --nearest FILE and run that file.", file=sys.stderr)
    return 0


def _warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _policies_alone(path: str) -> tuple[Policy, ...]:
    """The policies of a file that has no scenario, such as the policy library gives."""
    if not os.path.isfile(path):
        return ()
    with open(path, "rb") as file:
        data = read_data(file.read(MAX_FILE_BYTES + 1))
    return engine.parse(PolicyFile, data).policies if list(data) == ["policies"] else ()


def _chosen(flag: str, policies: tuple[Policy, ...], name: str | None, cells: tuple[str, ...] = ()) -> int:
    names = [policy.name for policy in policies]
    if name is None and len(names) > 1:
        raise spec_error((flag,), f"is required, since there are several: {listed(names, most=12)}")
    if name is not None and name not in names:
        raise spec_error((flag,), unknown("policy", name, [*names, *cells[:100]]))
    return 0 if name is None else names.index(name)


def _baseline(policies: tuple[Policy, ...], options: Namespace, cells: tuple[str, ...] = ()) -> int | None:
    if options.baseline is None:
        return None if options.whole else today_in(policies)
    return _chosen("--baseline", policies, options.baseline, cells)


def _among_policies(policies: tuple[Policy, ...], options: Namespace) -> tuple[Candidate, Candidate | None]:
    def checked(index: int) -> Candidate:
        try:
            check_policy(policies[index])
        except SpecError as error:
            raise SpecError(Problem(("policies", index, *each.path), each.message) for each in error.problems) from None
        return Candidate(policies[index].name, policies[index])

    baseline = _baseline(policies, options)
    return checked(_chosen("--policy", policies, options.policy)), None if baseline is None else checked(baseline)


def _among_cells(experiment: engine.Experiment, options: Namespace) -> tuple[Candidate, Candidate | None]:
    """Each name is a cell's, or a policy's, which leaves `vary` out."""
    cells = {cell.name: cell for cell in engine.plan(experiment).cells}
    if cell := cells.get(options.policy):
        chosen = Candidate.of(cell)
    else:
        index = _chosen("--policy", experiment.policies, options.policy, tuple(cells))
        if experiment.vary:
            example = list(cells)[index * len(cells) // len(experiment.policies)]
            _warn(
                f'the values in vary are left out. To apply them, name a configuration, such as --policy "{example}".'
            )
        chosen = as_written(experiment, index, {})
    if options.baseline in cells:
        return chosen, Candidate.of(cells[options.baseline])
    baseline = _baseline(experiment.policies, options, tuple(cells))
    return chosen, None if baseline is None else as_written(experiment, baseline, cell.case_values if cell else {})


def _write_trial(exported: Document, experiment: engine.Experiment | None, options: Namespace) -> None:
    if experiment is None:
        raise spec_error(("--nearest",), "needs a file with a scenario to simulate the policies in")
    if options.file not in gallery.names() and os.path.realpath(options.nearest) == os.path.realpath(options.file):
        raise spec_error(("--nearest",), f"would overwrite {options.file}, which this command also uses")
    trial, path = exported.trial(experiment), Path(options.nearest)
    if not isinstance(trial.scenario.trace, tuple) and path.parent.resolve() != Path(options.file).parent.resolve():
        raise spec_error(("--nearest",), f"must be in the same folder as {options.file}, to find its trace")
    path.write_text(dumps(trial)[0], encoding="utf-8")
    print(f"Wrote {options.nearest}, which compares the policy with its nearest. Run it.", file=sys.stderr)
