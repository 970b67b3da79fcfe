"""Which samples count, and what is said of the estimates."""

from typing import Annotated, Literal

from pydantic import Field

from colme.protocol import limits
from colme.protocol.ranges import Epsilon, Ranges
from colme.protocol.values import Options, Share, Whole


class EstimateSettings(Options):
    """Which samples count, and what is said about an estimate."""

    level: Share = 0.95
    """The chance that pooled_low and pooled_high enclose an agent's mean."""
    settle: Annotated[Whole, Field(ge=0, le=limits.MAX_SETTLE)] | None = None
    """Further exchanges of mix-colme after the last round of --data. Default: 50."""
    valid: Ranges | None = None
    """LOW:HIGH, the range outside which samples are set aside. Either end may be left out, and
    commas separate the ranges of a vector's coordinates."""
    release: Literal["exact", "blurred"] | None = None
    """What peers hear from mix-colme, the regressions and the other families. Default: blurred in
    live runs, and exact in experiments."""
    privacy: Epsilon | None = None
    """The epsilon of differential privacy for each sample, in all that leaves an agent. It needs
    --valid, to which samples are then clamped."""
