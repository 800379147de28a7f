"""The output that the pages on auditing and exporting show is what their commands print."""

import pytest

from tests.docs.test_examples import blocks
from tests.docs.test_tutorial import Reader


def assert_shown(shown, printed):
    for part in shown.split("..."):
        assert " ".join(part.split()) in " ".join(printed.split())


@pytest.mark.slow
def test_a_system_is_audited_and_its_remedy_exported(tmp_path):
    (_, auditing), (_, findings), *_ = blocks("docs/audit.md")
    (_, exporting), (_, exported), *_ = blocks("docs/export.md")
    with Reader(tmp_path) as reader:
        assert_shown(findings, reader.type(auditing))
        reader.type(exporting)
    assert_shown(exported, (tmp_path / "queue_policy.py").read_text())
