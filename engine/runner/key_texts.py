"""The way back from the kernel's number for a key to the text that the user wrote."""

from engine.kernel.codes import NONE
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.salts import key_number

KeyTexts = dict[int, str]


def key_texts(resolved: ResolvedScenario) -> KeyTexts:
    """Of the keys that are no whole numbers."""
    written = {vars(resolved.scenario.incidents[index])["key"] for index in resolved.type_of_incident}
    if resolved.trace and (keys := resolved.trace.trace.history.key):
        written.update(keys.names)
    return {number: text for text in written if (number := key_number(text)) < NONE}


def key_text(texts: KeyTexts, number: int) -> str | None:
    return None if number == NONE else texts.get(number) or str(number)
