"""Configuration files. They are read together, since a Deployment's environment fills in its sidekiq.yml."""

import re
from collections.abc import Iterable
from typing import Literal

from engine.importing.configs import aws_cli, sidekiq_yml
from engine.importing.configs.cloudformation import add_template
from engine.importing.configs.documents import Node, is_json, parse_documents, top_keys
from engine.importing.configs.kubernetes import Cluster
from engine.importing.configs.sidekiq_yml import SidekiqFile
from engine.importing.configs.sqs import Stack, add_stack
from engine.importing.configs.terraform import add_terraform
from engine.importing.configs.workers import add_workers
from engine.importing.facts import Findings
from engine.importing.pool_matching import listed
from engine.spec.errors import spec_error

Kind = Literal["kubernetes", "terraform", "cloudformation", "aws", "sidekiq"]
_KUBERNETES_KIND = re.compile(r'"kind":\s*"(Deployment|StatefulSet|HorizontalPodAuto|Scaled|ConfigMap|Service|Secret)')
_RUN_ELSEWHERE = {
    r'(?m)^(resource|module|provider|variable) "[\w-]+"': "this is HCL; give what `terraform show -json` prints",
    r"(?ms)\A(?=.*^service:).*^provider:": "give the template that `serverless package` makes of this file",
    r"(?m)^(replicaCount|fullnameOverride|nameOverride):": "these are Helm's values; give what `helm template` prints",
    r"(?m)^kind: Kustomization\s*$": "this is a kustomization; give what `kubectl kustomize` prints",
    r"(?m)^services:\s*$|\Aweb: \S|\Aworker: \S": "a Compose file or a Procfile is not read; give --workers and "
    "--concurrency, or a recording",
}


def kind_of(head: str) -> Kind | None:
    """By the start of a file. Raises SpecError for configuration that its own tool has to resolve first."""
    head = re.sub(r"\A(?:(?:#|//|```).*\n)+", "", head)  # Then the parser says what is wrong, and not a trace's reader.
    keys = top_keys(head)
    for pattern, message in () if is_json(head) else _RUN_ELSEWHERE.items():
        if re.search(pattern, head):
            raise spec_error((), message)
    if "apiVersion" in keys and (not is_json(head) or _KUBERNETES_KIND.search(head)):
        return "kubernetes"
    if "terraform_version" in keys or keys == {"format_version"}:
        return "terraform"
    if keys & {"AWSTemplateFormatVersion", "TemplateBody"} or (
        keys & {"Resources", "Transform", "Parameters", "Globals"} and re.search(r"""(Type|Transform)\W+AWS::""", head)
    ):
        return "cloudformation"
    if aws_cli.looks_like(keys, head):
        return "aws"
    return "sidekiq" if not is_json(head) and sidekiq_yml.looks_like(head) else None


def read_configs(files: Iterable[tuple[str, Kind, str]]) -> Findings:
    """Of each file's name, kind and text."""
    found, stack, names = Findings(), Stack(), []
    sidekiq_files: dict[str, SidekiqFile] = {}  # By text: a file that is given twice is no second pool.
    parsed: dict[Kind, list[Node]] = {"kubernetes": [], "terraform": [], "cloudformation": [], "aws": []}
    for name, kind, text in files:
        names.append(name)
        if kind == "sidekiq":
            sidekiq_files.setdefault(text, SidekiqFile(text, name))
        else:
            parsed[kind] += parse_documents(text, name)
    cluster = Cluster(parsed["kubernetes"], list(sidekiq_files.values()), found)
    fleet = cluster.fleet()
    fleet += cluster.unused_files(fleet)
    add_workers(found, fleet)
    # What is deployed comes last, and replaces what a template says of the same resource.
    for document in parsed["cloudformation"]:
        add_template(stack, document, found)
    for document in parsed["terraform"]:
        add_terraform(stack, document, found)
    aws_cli.add_replies(stack, parsed["aws"], found)
    add_stack(found, stack, has_other_system=any(each.system for each in fleet))
    if not found.facts:
        reasons = " ".join(each.what for each in found.unknowns[:3])
        raise spec_error((), f"{listed(names)}: no worker and no SQS queue is described. {reasons}".strip())
    return found
