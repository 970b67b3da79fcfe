"""What tracking says: between nodes, to the coordinator, and to users."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, RootModel

from colme.protocol import limits
from colme.protocol.codec import Index, Message, Text

MAX_SUM_BYTES = 4 * limits.KIB
MAX_ALERTS = 10_000
"""The newest so many of a node's alerts reach the coordinator of a live run."""

Step = Annotated[int, Field(ge=-(2**40), le=2**40)]
Length = Annotated[float, Field(ge=1, le=limits.MAX_SECONDS)]
Question = tuple[Annotated[str, Field(max_length=limits.MAX_NAME_CHARS)], Length, Step, bool]
"""What is added up: the metric, the seconds of its steps, the step, and whether only counts."""


class _WithTuples(Message):
    """Tuples arrive as lists."""

    model_config = ConfigDict(strict=False)


class Call(_WithTuples):
    """Asks for the sum over the nodes behind the receiver, unless it has been asked already."""

    type: Literal["call"] = "call"
    question: Question
    attempt: Index
    caller: Index
    seed: Annotated[bytes, Field(max_length=16)]
    """Of a mask that the sender adds and the receiver takes off. Empty for none."""


class Sum(_WithTuples):
    """The answer to a call, or the total on its way back."""

    type: Literal["sum"] = "sum"
    question: Question
    attempt: Index
    caller: Index
    numbers: Annotated[bytes, Field(max_length=MAX_SUM_BYTES)]


class Plan(_WithTuples):
    """How an experiment tracks one metric: the fields of its grid, and its steps."""

    metric: str
    step: float
    seasons: tuple[float, ...]
    origin: float
    zone: tuple[tuple[float, float], ...]
    first: int
    last: int


class Alert(Message):
    model_config = ConfigDict(use_attribute_docstrings=True)

    agent: Text
    metric: Text | None
    flag: Literal["shifted", "stuck", "silent"]
    start: Text
    """The step at which it was raised, in ISO 8601."""
    end: Text | None
    """Null while it lasts."""
    detail: Text
    """The evidence, in a sentence."""


class Alerts(RootModel[list[Alert]]):
    """Those that last come first, and then the newest."""

    model_config = ConfigDict(defer_build=True)
