"""How series are followed through time."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from colme.protocol import limits
from colme.protocol.values import Options, Whole, listed
from colme.settings.models import period_of


def _step(given: str) -> str:
    if given not in ("auto", "off") and not 1 <= period_of(given) <= limits.MAX_SECONDS:
        raise ValueError("must be auto, off, or a time from 1s, such as 1h")
    return given


def _seasons(given: tuple[str, ...]) -> tuple[str, ...]:
    if len([*map(period_of, given)]) > 4:
        raise ValueError("may be given at most four times")
    return given


class TrackingSettings(Options):
    """How series that report regularly are followed through time."""

    step: Annotated[str, AfterValidator(_step)] = "auto"
    """The step in which series are tracked, such as 15min, 1h, 1d or 1mo, or off. auto finds it
    for each metric whose series report regularly."""
    season: Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_seasons)] = ()
    """A cycle for tracking, such as 24h; may repeat. Default: those that suit the step."""
    history: Annotated[Whole, Field(ge=48, le=100_000)] = 1000
    """How many steps of each series a live node keeps."""

    @property
    def step_seconds(self) -> float | None:
        return None if self.step in ("auto", "off") else period_of(self.step)

    @property
    def season_seconds(self) -> list[float]:
        return [*map(period_of, self.season)]
