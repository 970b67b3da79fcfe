"""An experiment's settings as typed keywords. docs/settings.md says what each means."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    import networkx

StrPath = str | PathLike[str]


class Keywords(TypedDict, total=False):
    algorithm: str
    options: Mapping[str, object]
    agents: int
    degree: int
    depth: int
    rounds: int
    seed: int
    epsilon: float
    delta: float
    sigma: float
    estimate_sigma: bool
    means: Iterable[float] | Iterable[Iterable[float]]
    shares: Iterable[float]
    spread: float
    mean_distribution: str
    noise: Literal["gaussian", "bernoulli", "uniform", "student-t"]
    noise_df: float
    change_round: int
    change_share: float
    agent_column: str | Sequence[str]
    metric_column: str | Sequence[str]
    value_column: str | Sequence[str]
    time_column: str | Sequence[str]
    trials_column: str
    exposure_column: str
    error_column: str
    keep_repeats: bool
    layout: Literal["auto", "long", "wide"]
    decimal: Literal["auto", "point", "comma"]
    date_order: Literal["auto", "day-first", "month-first", "year-first"]
    sheet: str
    missing: str | float | Sequence[str | float]
    encoding: str
    features: str | Sequence[str]
    model: str
    cycle: str | Sequence[str]
    step: str
    season: str | Sequence[str]
    history: int
    categories: Mapping[str, Sequence[object]]
    growth: float
    resample: bool
    graph: "StrPath | networkx.Graph[Any]"
    oracle: bool
    test: Literal["paper", "joint"]
    width: Literal["sub-gaussian", "fourth-moment"]
    kurtosis: float
    warmup: int
    alpha: Literal["restart", "plain"] | float
    weighting: Literal["simple", "soft", "aggressive"]
    rewire: bool
    drift: bool
    robust: bool
    level: float
    settle: int
    no_screen: bool
    valid: str | Sequence[object] | Mapping[str, object]
    kind: str | Sequence[str] | Mapping[str, str]
    quantiles: float | Iterable[float]
    half_life: str | float
    release: Literal["exact", "blurred"]
    privacy: float
    plugin: str | Sequence[str]
    interval: float
    peer_timeout: float
    grace: float
    start_timeout: float
    faults: Sequence[Mapping[str, object]]
    nodes: int
    out: StrPath
    overwrite: bool
    no_report: bool
