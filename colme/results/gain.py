"""What a run says of its whole fleet: the mean, and the error that pooling has saved."""

import math
from collections.abc import Mapping

from pydantic import BaseModel

from colme.system.wording import MOST_NAMED, percent, rounded

Figure = float | list[float] | None
# A smaller share of the squared error is not worth a word.
SLIGHT = 0.05


class Fleet(BaseModel, frozen=True, defer_build=True, use_attribute_docstrings=True):
    """The agents' true values, as they have learnt them. Vectors have lists."""

    mean: float | list[float]
    low: Figure
    """With `high`, an interval for the mean, at the run's level."""
    high: Figure
    spread: Figure
    """Their standard deviation."""

    def in_words(self, level: float) -> str:
        mean, low, high, spread = (
            v if isinstance(v, list) else [] if v is None else [v] for _, v in self
        )
        widths = [b - a for a, b in zip(low, high, strict=False)] or [0.0] * len(mean)

        def shown(values: list[float]) -> str:
            text = ", ".join(map(to_width, values, widths))
            return f"({text})" if values[1:] else text

        words = f"a mean of {shown(mean)}"
        if low and high:
            words += f" ({percent(level)} interval: {shown(low)} to {shown(high)})"
        return f"{words}, and a spread of {shown(spread)} between agents" if spread else words


def fleet_in_words(fleet: Fleet | Mapping[str, Fleet] | None, level: float) -> list[str]:
    named = [("", fleet)] if isinstance(fleet, Fleet) else [*(fleet or {}).items()]
    return [
        f"{f'In {metric}, the' if metric else 'The'} fleet has {each.in_words(level)}."
        for metric, each in named[:MOST_NAMED]
    ]


def to_width(value: float, width: float) -> str:
    """With enough decimals to show an interval of this width to two or three digits."""
    if not 1e-9 < width < 1e12:
        return f"{value:.6g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(width)))}f}"


class Gain(BaseModel, frozen=True, defer_build=True):
    """The share of squared error that pooling has saved so far, with a 99% interval."""

    saved: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def is_helping(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def is_untried(self) -> bool:
        """Estimates were still the own means whenever samples came, as in a first burst."""
        return self.saved == self.low == self.high == 0

    def in_brief(self) -> str | None:
        if self.saved is None or self.high is None:
            return None
        if self.is_untried:
            return "pooling has made no difference so far"
        if self.is_helping:
            return f"pooling saves {self.saved:.0%}"
        if self.high <= 0:
            return "pooling is not helping"
        return f"pooling seems to save {self.saved:.0%}" if self.saved >= SLIGHT else None

    def in_words(self, *, recovered: bool = False) -> str | None:
        """A run has `recovered` if it is known to be doing better than going alone by now."""
        if self.saved is None:
            return None
        if recovered and self.high is not None and not (self.is_helping or self.is_untried):
            return f"With the early rounds counted in, {self.against_alone()}."
        if self.is_untried:
            return "Pooling has made no difference so far: each sample came before any pooling."
        if self.low is None or self.high is None:
            return "Too few agents have samples to tell whether pooling helps."
        if self.is_helping:
            return (
                f"Pooling has saved {self.saved:.0%} of the squared error "
                f"({self.low:.0%} to {self.high:.0%})."
            )
        if self.high < 0:
            return f"Pooling is not helping: {self.against_alone()}."
        between = f"between {times(self.high)} and {times(self.low)} times that of going alone"
        if max(self.high, -self.low) < 2 * SLIGHT:
            return f"Pooling makes little difference here: the squared error was {between}."
        # An interval from no error at all to over twice as much says nothing.
        detail = "" if self.high >= 1 and self.low < -1 else f": the error was {between}"
        if self.saved >= SLIGHT:
            return (
                f"Pooling seems to have saved {self.saved:.0%} of the squared error, but the data "
                f"are too few to be sure{detail}."
            )
        return f"The data cannot tell whether pooling has helped{detail}."

    def against_alone(self) -> str:
        """A negative saving is hard to read, so this speaks of the error that is left."""
        error, least, most = (times(share) for share in (self.saved, self.high, self.low))
        return f"the squared error was {error} times that of going alone ({least} to {most})"


def times(saved: float | None) -> str:
    """The squared error as a multiple of going alone's."""
    return "?" if saved is None else rounded(1 - saved)
