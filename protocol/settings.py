"""An experiment's settings. Each field is a TOML key, a flag and a keyword of the Python API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from colme.protocol import limits
from colme.protocol.faults import FaultPlan, Faults


def _listed(value: Any) -> Any:
    """Accept "0,1", a lone number or an array where a list is meant."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    if isinstance(value, int | float):
        return [value]
    return value.tolist() if hasattr(value, "tolist") else value


def _vector(value: Any) -> Any:
    return value.split(":") if isinstance(value, str) else _listed(value)


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Whole = Annotated[int, BeforeValidator(_no_boolean)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_boolean)]
Magnitude = Annotated[Real, Field(ge=-limits.MAX_SAMPLE / 1e10, le=limits.MAX_SAMPLE / 1e10)]
Positive = Annotated[Magnitude, Field(gt=0)]
Share = Annotated[Real, Field(gt=0, lt=1)]
Seconds = Annotated[Real, Field(ge=0, le=86_400)]
Round = Annotated[Whole, Field(ge=1, le=limits.MAX_ROUNDS)]
Mean = Annotated[
    tuple[Magnitude, ...],
    Field(min_length=1, max_length=limits.MAX_DIMENSIONS),
    BeforeValidator(_vector),
]
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]


class Options(BaseModel):
    """Settings that people write: unknown keys are errors, and docstrings are the help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )


class Experiment(Options):
    """What a user asks for. None stands for a default that depends on other settings."""

    algorithm: str | None = None
    """b-colme, c-colme, colme, s-colme, eb-colme, local, or one from a plugin.
    Default: b-colme, or eb-colme with --data or --live."""
    agents: Annotated[Whole, Field(ge=1, le=limits.MAX_AGENTS)] | None = None
    """The number of agents, N; in a live run, the number expected. Default: 32, or those in
    --data or --graph."""
    degree: Annotated[Whole, Field(ge=0)] | None = None
    """Neighbours of each agent, r. Default: 10, or N-1 if that is less."""
    depth: Annotated[Whole, Field(ge=1, le=limits.MAX_DEPTH)] | None = None
    """Hops that b-colme reaches, d. Default: the deepest full tree within N agents, at least 2."""
    rounds: Round | None = None
    """Rounds to run. Default: 2000, or the longest stream in --data."""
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

    means: Annotated[tuple[Mean, ...], Field(min_length=1), BeforeValidator(_listed)] = (
        (0.0,),
        (1.0,),
    )
    """The classes' true means, such as 0,1. Colons separate a vector's coordinates: 0:0,1:2."""
    shares: Annotated[tuple[Positive, ...], BeforeValidator(_listed)] | None = None
    """The classes' relative sizes, such as 0.95,0.05. Default: even."""
    spread: Annotated[Magnitude, Field(ge=0)] = 0.0
    """Move each agent's mean from its class's by a uniform draw of at most this."""
    mean_distribution: str | None = None
    """Draw each agent's mean from normal:CENTRE,DEVIATION or uniform:LOW,HIGH."""
    noise: Literal["gaussian", "bernoulli", "uniform", "student-t"] = "gaussian"
    """The noise of synthetic streams. bernoulli gives 0 or 1, and needs means between them."""
    noise_df: Annotated[Real, Field(gt=2)] = 5.0
    """Degrees of freedom of student-t noise."""
    change_round: Round | None = None
    """The round in which some synthetic agents move to the next class."""
    change_share: Annotated[Real, Field(gt=0, le=1)] = 0.1
    """The share of agents that move at --change-round."""

    data: Path | None = None
    """Replay a table or a folder of tables: one sample for each agent in each round."""
    agent_column: str | None = None
    """The column of --data that names the agent. Default: agent."""
    value_column: Texts = ()
    """The column of --data with the samples; repeat it for vector means. Default: value."""
    time_column: str | None = None
    """A column of --data to order the rows by. Default: the file's order."""
    layout: Literal["auto", "long", "wide"] = "auto"
    """long has a row for each sample; wide has a column for each agent."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark in --data."""
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read dates such as 01/02/2024 in --time-column."""
    sheet: str | None = None
    """The worksheet of an xlsx file."""
    resample: bool = False
    """Draw from each agent's rows with replacement, in place of the file's order."""

    graph: Path | None = None
    """An edge list with the header a,b, in place of a random regular graph."""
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
    """With sigma estimated, the samples that both ends need before a link can be cut."""
    alpha: Literal["restart", "plain"] | Share = "restart"
    """c-colme's memory: restart after each cut, plain for t/(t+1), or a constant below 1."""
    weighting: Literal["simple", "soft", "aggressive"] = "simple"
    """How colme and s-colme weigh the members of a class."""
    rewire: bool = False
    """Let agents that lost links find new partners."""
    drift: bool | None = None
    """Let an agent notice that its mean changed, and start afresh. Default: on in live runs."""
    plugin: Texts = ()
    """A Python file or module that registers algorithms; may repeat."""

    live: bool = False
    """Run until stopped, on samples that nodes bring; agents come and go."""
    dimensions: Annotated[Whole, Field(ge=1, le=limits.MAX_DIMENSIONS)] | None = None
    """Coordinates of each sample in a live run. Default: 1."""
    interval: Seconds | None = None
    """The shortest time that a round takes, in seconds. Default: 0, or 1 in live runs."""
    peer_timeout: Annotated[Seconds, Field(gt=0)] = 10.0
    """Seconds to wait for a silent peer before going on without it."""
    grace: Seconds = 30.0
    """Seconds to wait for missing nodes after the others finish."""
    start_timeout: Annotated[Seconds, Field(gt=0)] = 3600.0
    """Seconds to wait for all agents before the start."""
    faults: Faults = ()
    """Faults to inject: [[faults]] tables in an experiment file."""

    nodes: Annotated[Whole, Field(ge=1, le=limits.MAX_LOCAL_NODES)] | None = None
    """Node processes to start. Default: one for each agent up to 64 agents, else one a core."""
    out: Path | None = None
    """The folder for results. Default: a new folder under results/."""
    overwrite: bool = False
    """Replace another run's results in --out."""
    no_report: bool = False
    """Skip report.html."""


class Settings(Experiment):
    """An experiment with its defaults filled in. A live run has no `rounds`."""

    algorithm: str
    agents: Annotated[int, Field(ge=1, le=limits.MAX_AGENTS)]
    degree: Annotated[int, Field(ge=0)]
    depth: Annotated[int, Field(ge=1, le=limits.MAX_DEPTH)]
    dimensions: Annotated[int, Field(ge=1, le=limits.MAX_DIMENSIONS)]
    drift: bool
    interval: Seconds

    @property
    def known_sigma(self) -> float | None:
        """The noise's deviation, if the agents are told it."""
        return None if self.estimate_sigma else self.sigma

    @property
    def fault_plan(self) -> FaultPlan:
        return FaultPlan(self.faults, self.seed, self.rounds)


Topology = Literal["graph", "everyone", "none"]


@dataclass(frozen=True)
class Traits:
    """What the runtime must know of an algorithm."""

    topology: Topology = "graph"
    """Whom an agent hears: its neighbours, all agents, or nobody."""
    cuts: bool = True
    """Whether agents part from peers whose means prove different."""
    uses: frozenset[str] = frozenset()
    """Which of depth, alpha and weighting it reads."""
