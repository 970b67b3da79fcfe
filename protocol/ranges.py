"""The values of --valid, --kind and --privacy."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from colme.protocol import limits
from colme.protocol.values import Real


def parse_ranges(text: str) -> list[tuple[float, float]]:
    """Read "0:50,10:" as pairs of (low, high). An end that is left out is infinite."""
    try:
        ends = [part.split(":") for part in text.split(",")]
        ranges = [
            (float(low.strip() or "-inf"), float(high.strip() or "inf")) for low, high in ends
        ]
    except ValueError:
        raise ValueError(f"must be LOW:HIGH, such as -40:85 or 0:, not {text[:80]!r}") from None
    if not all(low < high for low, high in ranges):
        raise ValueError(f"must have LOW below HIGH, not {text[:80]!r}")
    return ranges


def _written(end: float) -> str:
    return "" if math.isinf(end) else repr(end).removesuffix(".0")


def _ranges_text(value: Any) -> str:
    """One spelling for each meaning, from text, a pair or a list of pairs."""
    if isinstance(value, list | tuple):
        pairs = value if all(isinstance(pair, list | tuple) for pair in value) else [value]
        value = ",".join(":".join("" if end is None else str(end) for end in p) for p in pairs)
    return ",".join(":".join(map(_written, ends)) for ends in parse_ranges(str(value)))


def by_metric(entries: Iterable[str]) -> dict[str, str]:
    """From texts of the form METRIC=VALUE. A bare VALUE is for all others, under the key ""."""
    return {metric: value for metric, _, value in (entry.rpartition("=") for entry in entries)}


def for_metrics(entries: Iterable[str], metrics: Sequence[str]) -> list[str]:
    """The value for each; empty where none is given."""
    values = by_metric(entries)
    return [values.get(metric, values.get("", "")) for metric in metrics]


def _entries(given: Any, checked: Callable[[Any], str]) -> tuple[str, ...]:
    pairs: list[tuple[Any, Any]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).rpartition("=")[::2] for text in texts]
    values = {str(metric).strip(): checked(value) for metric, value in pairs}
    if len(values) < len(pairs):
        raise ValueError("may be given once for each metric, and once for all others")
    return tuple(f"{m}={value}" if m else value for m, value in sorted(values.items()))


def ranges_by_metric(given: Any) -> str | tuple[str, ...] | None:
    """Plain text unless a metric is named."""
    parts = given if isinstance(given, list | tuple) else [given]
    if given is None or not (isinstance(given, Mapping) or all(":" in str(p) for p in parts)):
        return None if given is None else _ranges_text(given)
    entries = _entries(given, _ranges_text)
    return entries if any(by_metric(entries)) else next(iter(entries), None)


def kinds_by_metric(given: Any) -> tuple[str, ...]:
    def checked(kind: Any) -> str:
        if str(kind).strip() not in ("counter", "angle", "plain"):
            raise ValueError(f"must be counter, angle or plain, not {str(kind)[:80]!r}")
        return str(kind).strip()

    return _entries(given, checked)


Ranges = Annotated[str, BeforeValidator(_ranges_text)]
Epsilon = Annotated[Real, Field(ge=limits.MIN_EPSILON, le=limits.MAX_EPSILON)]
