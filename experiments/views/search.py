"""What the history's search box finds."""

import re
import unicodedata

from django.db.models import Q
from pydantic_core import to_json

# A verdict's label, and the headlines that it stands for. Read word by word, "clear winner" would find its opposite.
_NO_WINNER = r"^No clear winner"
VERDICTS = {
    "no clear winner": _NO_WINNER,
    "inconclusive": _NO_WINNER,
    "clear winner": r"^A clear winner| wins( in [0-9,]+ of [0-9,]+ cases)?( \(.*\))?$",
    "nothing qualifies": r"^No [a-z ]+ qualifies",
    "confirmed": r"^Tuned: ",
}
_TERMS = re.compile("".join(rf"\b{label}\b|" for label in VERDICTS) + r"\S+", re.IGNORECASE)
# In a spec's JSON, up to some place within the name of a policy, or of its preset.
_POLICY_NAME = r'"policies":\[.*"(name|preset)":"([^"\\]|\\.)*'


def matching(text: str) -> Q:
    """Experiments that have every word in their name, notes, verdict or a policy's name."""
    terms = _TERMS.findall(" ".join(unicodedata.normalize("NFC", text).split()))
    return Q(*map(_matching_term, terms))


def _matching_term(term: str) -> Q:
    written = _contains("name", term) | _contains("notes", term)
    if headline := VERDICTS.get(term.lower()):
        return written | Q(headline__regex=headline)
    as_json = to_json(term).decode()[1:-1]
    # The plain test comes first, as it is far quicker and rules out most rows.
    of_policy = _contains("spec", as_json) & Q(spec__regex=_POLICY_NAME + _in_any_case(as_json))
    return written | _contains("headline", term) | of_policy


def _contains(column: str, text: str) -> Q:
    """SQLite ignores case only in ASCII, and PostgreSQL only where its locale says so."""
    return Q((f"{column}__icontains", text) if text.isascii() else (f"{column}__regex", _in_any_case(text)))


def _in_any_case(text: str) -> str:
    """As a regular expression."""
    cases = (sorted({each for each in (letter, letter.lower(), letter.upper()) if len(each) == 1}) for letter in text)
    return "".join(f"[{''.join(map(re.escape, each))}]" for each in cases)
