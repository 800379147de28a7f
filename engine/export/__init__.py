"""A policy as a real system's configuration, or as the change to it from a baseline.

Each target first finds the nearest policy that it can express, and writes that one. What it cannot express is found by
comparing the two, so no difference goes unreported.
"""

from engine.export import bullmq, celery, sidekiq, sqs, temporal
from engine.export.candidates import Candidate
from engine.export.document import Document
from engine.export.kubernetes.manifests import Manifests
from engine.export.kubernetes.scalers import SCALERS
from engine.export.patches.patch import Patch
from engine.export.whole import Export
from engine.presets import preset
from engine.results import trust

TARGETS = {each.name: each for each in (celery.TARGET, sidekiq.TARGET, bullmq.TARGET, sqs.TARGET, temporal.TARGET)}
TITLES: dict[str, str] = {name: preset(name).title for name in TARGETS} | {
    name: scaler.title for name, scaler in SCALERS.items()
}
__all__ = ["TARGETS", "TITLES", "Export", "export"]


def export(chosen: Candidate, system: str, baseline: Candidate | None = None, whole: bool = False) -> Document:
    """`system` is one of `TITLES`. A baseline that runs on another system has no settings in this one to change."""
    document = _document(chosen, system, baseline, whole)
    if chosen.setup and not document.changes_nothing:
        # Whoever pastes the change may never have seen the verdict.
        document.cautions = [*trust.warnings(chosen.setup.resolved.scenario.evidence), *document.cautions]
    return document


def _document(chosen: Candidate, system: str, baseline: Candidate | None, whole: bool) -> Document:
    if system in SCALERS:
        return Manifests(chosen, SCALERS[system], None if whole else baseline)
    target = next(each for each in TARGETS.values() if each.name == system)
    if baseline and baseline.runs_on(system) and not whole:
        has_lambda = chosen.policy.preset == baseline.policy.preset == sqs.WITH_LAMBDA.name
        return Patch(chosen, sqs.WITH_LAMBDA if has_lambda else target, baseline)
    return Export(chosen.policy, target, chosen.setup, chosen.name, only_decided=not whole)
