"""An experiment's settings, by what they govern. None is a default that depends on others."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from colme.protocol import limits
from colme.protocol.ranges import Epsilon, kinds_by_metric, ranges_by_metric
from colme.protocol.values import (
    Magnitude,
    Mean,
    Options,
    OptionTable,
    Positive,
    Real,
    Round,
    Seconds,
    Share,
    Texts,
    Whole,
    listed,
)
from colme.settings.faults import Faults
from colme.settings.models import period_of

FAMILIES = ("ring", "grid", "complete", "small-world", "geometric", "scale-free")


class EdgeList(Options):
    """A graph that came from Python, kept whole so that the summary can repeat the run."""

    name: str = ""
    agents: tuple[str, ...]
    links: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]
    """Pairs of places in `agents`."""

    @model_validator(mode="after")
    def _joins_its_agents(self) -> "EdgeList":
        if any(max(link) >= len(self.agents) for link in self.links):
            raise ValueError("must have links only between places in its list of agents")
        return self


def _from_networkx(value: Any) -> Any:
    if not hasattr(value, "is_directed"):
        return value
    if value.is_directed():
        raise ValueError("must be undirected, since links carry both ways; try to_undirected()")
    place = {label: number for number, label in enumerate(value)}
    links = [(place[a], place[b]) for a, b in value.edges()]
    return EdgeList(name=str(value.name), agents=tuple(map(str, value)), links=tuple(links))


GraphSource = Annotated[Path | EdgeList | None, BeforeValidator(_from_networkx)]


def family_of(graph: Path | EdgeList | None) -> str | None:
    """A file of that name wins. In an experiment file the name was anchored, like any path."""
    if isinstance(graph, Path) and graph.name in FAMILIES and not graph.is_file():
        return graph.name
    return None


class AlgorithmSettings(Options):
    """The algorithm, and the sizes and error bounds that it works with."""

    algorithm: str | None = None
    """b-colme, c-colme, colme, s-colme, eb-colme, mix-colme, local, or one from a plugin.
    Default: b-colme, or mix-colme with --data or --live."""
    options: OptionTable = Field(default_factory=dict)
    """One of the algorithm's own parameters, as KEY=VALUE; may repeat."""
    agents: Annotated[Whole, Field(ge=1, le=limits.MAX_AGENTS)] | None = None
    """The number of agents, N; in a live run, the number expected. Default: 32, or those in
    --data or --graph."""
    degree: Annotated[Whole, Field(ge=0)] | None = None
    """Neighbours of each agent, r. Default: 10, or N-1 if that is less."""
    depth: Annotated[Whole, Field(ge=1, le=limits.MAX_DEPTH)] | None = None
    """Hops that b-colme reaches, d. Default: the deepest full tree within N agents, at least 2."""
    rounds: Round | None = None
    """Rounds to run. Default: 2000, or enough for the longest stream in --data."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """The seed of the graph and the samples."""
    epsilon: Positive = 0.1
    """An estimate further than this from the true mean counts as wrong."""
    delta: Annotated[Share, Field(ge=1e-100)] = 0.1
    """The accepted chance of cutting any link between equal means."""
    sigma: Positive | None = None
    """The noise's standard deviation. Default: 2, or estimated with --data or --live."""
    estimate_sigma: bool = False
    """Keep a synthetic run's sigma from the agents, so that they estimate it."""


class PopulationSettings(Options):
    """The true means of synthetic agents, and the graph between them."""

    means: Annotated[tuple[Mean, ...], Field(min_length=1), BeforeValidator(listed)] = (
        (0.0,),
        (1.0,),
    )
    """The classes' true means, such as 0,1. Colons separate a vector's coordinates: 0:0,1:2."""
    shares: Annotated[tuple[Positive, ...], BeforeValidator(listed)] | None = None
    """The classes' relative sizes, such as 0.95,0.05. Default: even."""
    spread: Annotated[Magnitude, Field(ge=0)] = 0.0
    """Move each agent's mean from its class's by a uniform draw of at most this."""
    mean_distribution: str | None = None
    """Draw each agent's mean from normal:CENTRE,DEVIATION or uniform:LOW,HIGH."""
    change_share: Annotated[Real, Field(gt=0, le=1)] = 0.1
    """The share of agents that move at --change-round."""
    graph: GraphSource = None
    """An edge list with the header a,b, or one of ring, grid, complete, small-world, geometric and
    scale-free. Default: a random regular graph."""


def _whole_rows(growth: float) -> float:
    if 0 < growth < 0.001:
        raise ValueError("must be 0, or at least 0.001")
    return growth


class StreamSettings(Options):
    """How an experiment's nodes draw their samples."""

    noise: Literal["gaussian", "bernoulli", "uniform", "student-t"] = "gaussian"
    """The noise of synthetic streams. bernoulli gives 0 or 1, and needs means between them."""
    noise_df: Annotated[Real, Field(gt=2)] = 5.0
    """Degrees of freedom of student-t noise."""
    change_round: Round | None = None
    """The round in which some synthetic agents move to the next class."""
    growth: Annotated[Real, Field(ge=0, le=1), AfterValidator(_whole_rows)] | None = None
    """Past 2,000 rows of a stream, each round takes this share of the rows so far. Default: 0.01
    for a family or a regression with no --rounds, or else 0, which is one row a round."""
    resample: bool = False
    """An experiment on the method, and no way to estimate: draw from each agent's rows with
    replacement."""


class LinkSettings(Options):
    """How agents test, weigh and replace their links."""

    oracle: bool = False
    """Start with only the links between equal means: the best case for an algorithm."""
    test: Literal["paper", "joint"] = "paper"
    """The test that cuts links. joint is sooner, and needs streams independent of each other."""
    width: Literal["sub-gaussian", "fourth-moment"] = "sub-gaussian"
    """What the intervals assume of the noise. fourth-moment allows heavy tails, and is far
    wider."""
    kurtosis: Annotated[Magnitude, Field(ge=1)] = 9.0
    """The bound on the noise's fourth moment over sigma^4, for --width fourth-moment."""
    warmup: Annotated[Whole, Field(ge=2, le=limits.MAX_ROUNDS)] = 100
    """With sigma estimated, the samples that an agent needs for low and high, and that both
    ends need before a link can be cut."""
    alpha: Literal["restart", "plain"] | Share = "restart"
    """c-colme's memory: restart after each cut, plain for t/(t+1), or a constant below 1."""
    weighting: Literal["simple", "soft", "aggressive"] = "simple"
    """How colme and s-colme weigh the members of a class."""
    rewire: bool = False
    """Let agents that lost links find new partners."""
    drift: bool | None = None
    """Let an agent notice that its mean changed, and start afresh. Default: on in live runs."""
    robust: bool | None = None
    """Defend b-colme and c-colme against false messages. mix-colme and the models always are.
    Default: on in live runs."""


class ScheduleSettings(Options):
    """When rounds run, and what gets in their way."""

    live: bool = False
    """Run until stopped, on samples that nodes bring; agents come and go."""
    dimensions: Annotated[Whole, Field(ge=1, le=limits.MAX_DIMENSIONS)] | None = None
    """Coordinates of each sample in a live run. Default: 1."""
    interval: Seconds | None = None
    """The shortest time that a round takes, in seconds. Default: 0, or 1 in live runs."""
    peer_timeout: Annotated[Seconds, Field(gt=0)] = 10.0
    """Seconds to wait for a silent peer before going on without it."""
    faults: Faults = ()
    """Faults to inject: [[faults]] tables in an experiment file."""


class LaunchSettings(Options):
    """How a run is started and ended, and where its results go."""

    plugin: Texts = ()
    """A Python file or module that registers algorithms; may repeat."""
    nodes: Annotated[Whole, Field(ge=1, le=limits.MAX_LOCAL_NODES)] | None = None
    """Node processes to start. Default: one for each agent up to 64 agents, else one a core."""
    grace: Seconds = 30.0
    """Seconds to wait for missing nodes after the others finish."""
    start_timeout: Annotated[Seconds, Field(gt=0)] = 3600.0
    """Seconds to wait for all agents before the start."""
    out: Path | None = None
    """The folder for results. Default: a new folder under results/."""
    overwrite: bool = False
    """Replace another run's results in --out."""
    no_report: bool = False
    """Skip report.html."""


def _half_life(given: Any) -> Any:
    """A number of samples, or a time as text."""
    if isinstance(given, str) and given.strip()[-1:].isalpha():
        period_of(given.strip())
        return given.strip()
    if given is not None and (isinstance(given, bool) or not 1 <= float(str(given)) < 1e15):
        raise ValueError("must be a time such as 7d, or a number of samples from 1")
    return given and float(given)


class EstimateSettings(Options):
    """Which samples count, and what is said about an estimate."""

    level: Share = 0.95
    """The chance that pooled_low and pooled_high enclose an agent's mean."""
    settle: Annotated[Whole, Field(ge=0, le=limits.MAX_SETTLE)] | None = None
    """Further exchanges of mix-colme after the last round of --data. Default: 50."""
    valid: Annotated[str | tuple[str, ...] | None, BeforeValidator(ranges_by_metric)] = None
    """LOW:HIGH, the range outside which samples are set aside. Either end may be left out, and
    commas separate the ranges of a vector's coordinates. METRIC=LOW:HIGH may repeat."""
    kind: Annotated[tuple[str, ...], BeforeValidator(kinds_by_metric)] = ()
    """counter for a running total, whose increases are the readings; angle for degrees on a
    circle; or plain. METRIC=KIND may repeat."""
    quantiles: Annotated[
        tuple[Annotated[Real, Field(ge=1e-6, le=1 - 1e-6)], ...],
        Field(max_length=16),
        BeforeValidator(listed),
        AfterValidator(lambda shares: tuple(sorted({round(share, 12) for share in shares}))),
    ] = ()
    """Quantiles of each agent's next sample, such as 0.5,0.95 for the columns q0.5 and q0.95."""
    half_life: Annotated[str | float | None, BeforeValidator(_half_life)] = None
    """A time such as 7d, or a number of samples, after which a sample counts half."""
    no_screen: bool = False
    """Count every sample within --valid. Else mix-colme and linear models set glitches aside."""
    release: Literal["exact", "blurred"] | None = None
    """What peers hear from mix-colme, the regressions and the other families. Default: blurred in
    live runs, and exact in experiments."""
    privacy: Epsilon | None = None
    """The epsilon of differential privacy for each sample, in all that leaves an agent. It needs
    --valid, to which samples are then clamped."""

    @property
    def common_range(self) -> str | None:
        """--valid, if it is the same for all metrics."""
        return self.valid if isinstance(self.valid, str) else None

    @property
    def ranges(self) -> tuple[str, ...]:
        return (self.valid,) if isinstance(self.valid, str) else self.valid or ()
