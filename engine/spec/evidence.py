"""What an imported scenario rests on, so that every answer built on it can say how far to trust it."""

from pydantic import Field

from engine.spec.values import Spec, Text


class Unknown(Spec, frozen=True):
    """Something that no source told."""

    what: Text = Field(title="Not known", description="What it is, and what stands in for it.")
    remedy: Text = Field(default="", title="To learn it", description="Which source or key would settle it.")
    path: tuple[Text, ...] = Field(default=(), title="Key", description="The setting that it concerns, if one.")
