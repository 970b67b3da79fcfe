"""How two sets of settings differ."""

import json
from collections.abc import Collection
from typing import Any

from colme.protocol.values import flag_for
from colme.settings import Settings

Changes = dict[str, tuple[Any, Any]]
"""The old and the new value, by name."""


def changes_between(old: Settings, new: Settings, but: Collection[str] = ()) -> Changes:
    before, after = (each.model_dump(mode="json", exclude=set(but)) for each in (old, new))
    return {name: (before[name], after[name]) for name in after if before[name] != after[name]}


def in_words(changes: Changes) -> str:
    return ", ".join(
        f"{flag_for(name)} from {_shown(old)} to {_shown(new)}"
        for name, (old, new) in changes.items()
    )


def _shown(value: Any) -> str:
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
