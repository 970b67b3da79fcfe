"""An experiment made ready to run: defaults filled in, files read, the graph drawn."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from colme.coordinator.experiment import graphs
from colme.coordinator.experiment.compatibility import (
    check_metrics,
    check_model,
    filled_model,
    idle_settings,
    refuse_conflicts,
)
from colme.coordinator.experiment.families import (
    OF_FIXED_DEGREE,
    draw_family,
    family_degree,
    family_notes,
    graph_of_metrics,
)
from colme.coordinator.experiment.population import Population
from colme.coordinator.experiment.steps import plans_for
from colme.data.assumptions import warnings_for
from colme.data.measures import WEIGHTS
from colme.data.streams import Streams, load_streams
from colme.estimate.bounds import ValidRange
from colme.estimate.families.table import table_means
from colme.estimate.screening.screen import is_screened
from colme.estimate.screening.table import kept_means, kept_of
from colme.protocol import limits
from colme.protocol.arrays import Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.pacing import DEFAULT_GROWTH, SINGLE_ROWS, rounds_for
from colme.protocol.readings import Readings
from colme.protocol.series import Series
from colme.protocol.tracking import Plan
from colme.protocol.traits import Traits
from colme.settings.experiment import Experiment, Settings
from colme.settings.files import INCIDENTAL, identity_of
from colme.settings.groups import family_of
from colme.settings.models import REGRESSIONS

DEFAULT_AGENTS = 32
DEFAULT_DEGREE = 10
DEFAULT_ROUNDS = 2000
DEFAULT_SIGMA = 2.0
BERNOULLI_SIGMA = 0.5
DEFAULT_LIVE_INTERVAL = 1.0
DEFENSIBLE = ("b-colme", "c-colme")
# What the first release chose for --data and --live, and so what its stored runs hold.
FORMER_DEFAULT = "eb-colme"


@dataclass(frozen=True)
class Job:
    settings: Settings
    traits: Traits
    names: list[str]
    """Of the agents at the start; empty in a live run."""
    edges: Ints
    directed_links: int
    population: Population | None
    streams: Streams | None
    notes: list[str]
    """Warnings for the user."""
    asked: Experiment
    plans: Sequence[Plan] = ()
    """The metrics of a table that are tracked through time."""
    based_on: str | None = None
    """The built-in algorithm that the run's is, or is a subclass of."""
    invited: Sequence[str] = ()
    """The nodes to which a fleet file gives invitations."""

    @property
    def is_built_in(self) -> bool:
        return self.based_on == self.settings.method.algorithm

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that the user named, be it with their default values."""
        named = self.asked.model_dump(mode="json", exclude=INCIDENTAL, exclude_unset=True)
        # A restart may be from another working folder.
        return named | self.settings.flat("launch", include=named.keys() & {"plugin"})

    @property
    def admits_newcomers(self) -> bool:
        fixed = self.streams or self.settings.population.graph or self.settings.links.oracle
        return not fixed and self.traits.topology != "everyone"

    @property
    def coordinates(self) -> list[str]:
        if self.streams:
            return self.streams.columns
        return [str(place + 1) for place in range(self.settings.dimensions)]

    def series_of(self, agent: int) -> Series:
        if self.streams and self.streams.series:
            return self.streams.series[agent]
        return Series(self.names[agent] if agent < len(self.names) else f"a{agent}")

    def truth(self, agents: Ints, *, changed: bool) -> Floats:
        if self.population:
            return self.population.means(agents, changed=changed)
        if self.streams:
            return self._stream_means[agents]
        return np.full((len(agents), self.settings.dimensions), np.nan)

    def classes(self, agents: Ints, *, changed: bool) -> Ints:
        """All zeros where nobody knows which means are equal."""
        if self.population:
            return self.population.classes(agents, changed=changed)
        return np.zeros(len(agents), np.int64)

    @property
    def times(self) -> Floats | None:
        """Of the table's samples, where nodes need them."""
        needed = self.plans or isinstance(self.settings.estimates.half_life, str)
        return self.streams.times if self.streams and needed else None

    @cached_property
    def weights(self) -> Floats | None:
        """Of the table's samples, as in `Readings`."""
        if not self.streams or self.streams.weights is None:
            return None
        is_given = [kind == self.streams.weight for kind in WEIGHTS]
        return np.where(is_given, self.streams.weights[:, None], np.nan)

    @cached_property
    def _stream_means(self) -> Floats:
        assert self.streams is not None
        settings, streams = self.settings, self.streams
        values, valid, asked = streams.values, ValidRange.of(settings), settings.estimates
        means = partial(
            kept_means,
            valid=valid,
            glitches=is_screened(settings, for_prior=self.traits.pools_by_prior),
            restarts=settings.links.drift,
        )
        is_plain = self.weights is None and not asked.kind and not isinstance(asked.valid, tuple)
        if asked.privacy or (is_plain and not streams.series):
            return means(
                valid.clamp(values) if valid and asked.privacy else values, streams.offsets
            )
        rows = np.arange(len(streams.names)).repeat(np.diff(streams.offsets))
        metrics = [self.series_of(row).metric for row in range(len(streams.names))]
        return table_means(settings, Readings(rows, values, weights=self.weights), metrics, means)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two jobs that are the same run, also once a release has added a setting."""
        identity = identity_of(self.settings, self.asked)
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode())
        graph = self.settings.population.graph
        if isinstance(graph, Path) and not graph.is_absolute():
            digest.update(graph.name.encode())  # A family, whose links follow from the settings.
        elif graph:
            digest.update(self.edges.tobytes())
        if self.streams:
            digest.update(np.ascontiguousarray(self.streams.values).data)
            digest.update(self.streams.offsets.tobytes())
            # Runs that were stored before their times counted must still be recognized.
            fades = isinstance(self.settings.estimates.half_life, str)
            for column in (self.streams.rows, self.times if fades else None, self.weights):
                digest.update(b"" if column is None else column.tobytes())
        return digest.hexdigest()


def algorithm_of(experiment: Experiment, *, replay: bool) -> str:
    if experiment.has_model and experiment.algorithm in (None, "mix-colme"):
        model = experiment.model or "linear"
        return REGRESSIONS.get(model, model)
    return experiment.algorithm or ("mix-colme" if replay or experiment.live else "b-colme")


def build_job(
    experiment: Experiment,
    traits: Traits,
    streams: Streams | None = None,
    check: Callable[[Settings], None] | None = None,
) -> Job:
    """`check` may refuse the settings before the graph is drawn."""
    replay = streams is not None or experiment.data is not None
    algorithm = algorithm_of(experiment, replay=replay)
    refuse_conflicts(experiment, algorithm, traits, replay)
    if replay and streams is None:
        streams = load_streams(experiment)
    names = streams.names if streams else None
    edges, family = None, family_of(experiment.graph)
    if streams and streams.series and traits.topology == "graph":
        degree = DEFAULT_DEGREE if experiment.degree is None else experiment.degree
        edges, family = graph_of_metrics(streams.series, experiment, degree), None
    elif experiment.graph and not family and not (streams and streams.series):
        names, edges = graphs.read_graph(experiment.graph, names)
    settings = _fill_in(experiment, algorithm, traits, names, edges, streams)
    agents, degree = settings.method.agents, settings.method.degree
    check_metrics(settings, streams)
    if check:
        check(settings)
    settings.fault_plan.check(settings.schedule.peer_timeout)
    if not experiment.live:
        settings.fault_plan.check_nodes(settings.launch.nodes or agents)
    if settings.fault_plan.lies and not experiment.live:
        settings.fault_plan.check_liars(np.arange(agents))
    population = None if replay or experiment.live else Population(settings)

    notes = idle_settings(experiment, settings, traits) + check_model(settings, streams)
    if family and traits.topology == "graph":
        edges = draw_family(family, agents, degree, experiment.seed)
        notes += family_notes(family, agents, edges)
        if family in OF_FIXED_DEGREE and experiment.degree not in (None, degree):
            notes.append(f"--degree has no effect with --graph {family}")
    directed_links = agents * degree if edges is None else 2 * len(edges)
    if traits.topology != "graph" or experiment.live:
        edges = graphs.NO_EDGES
    elif edges is None:
        edges = graphs.random_regular(agents, degree, experiment.seed)
    if settings.links.oracle and population:
        classes = population.classes(np.arange(agents), changed=False)
        edges = edges[classes[edges[:, 0]] == classes[edges[:, 1]]]

    if population:
        notes += population.notes() + _clamping_notes(settings, population)
    if streams:
        notes += streams.notes
    is_plain = streams and streams.weights is None and not experiment.kind
    if streams and is_plain and not settings.learning.has_model:
        # An algorithm with a prior measures correlation, and allows for it.
        unordered = settings.stream.resample or traits.pools_by_prior
        kept = partial(_kept, settings, traits)
        notes += warnings_for(
            streams, settings.told_sigma, resampled=unordered, cuts=traits.cuts, kept=kept
        )
    plans, remarks = plans_for(settings, streams)
    notes += remarks
    if names is None:
        digits = len(str(agents - 1))
        names = [] if experiment.live else [f"a{agent:0{digits}}" for agent in range(agents)]
    return Job(
        settings,
        traits,
        names,
        edges,
        directed_links,
        population,
        streams,
        notes,
        experiment,
        plans=plans,
    )


def _kept(settings: Settings, traits: Traits, stream: Floats) -> Floats:
    """The samples of one stream as they count for its agent."""
    valid = ValidRange.of(settings)
    if valid:
        stream = valid.clamp(stream) if settings.estimates.privacy else stream[valid.holds(stream)]
    screens = is_screened(settings, for_prior=traits.pools_by_prior)
    return kept_of(stream, restarts=settings.links.drift) if screens else stream


def _clamping_notes(settings: Settings, population: Population) -> list[str]:
    if not (settings.estimates.privacy and (valid := ValidRange.of(settings))):
        return []
    means = population.means(np.arange(settings.method.agents), changed=False)
    reach = 2 * (settings.method.sigma or 0)
    ends = (
        (0 * means, 0 * means + 1)
        if settings.stream.noise == "bernoulli"
        else (means - reach, means + reach)
    )
    if valid.holds(np.array(ends)).all():
        return []
    return [
        f"--privacy clamps many samples to --valid {settings.estimates.valid}, which moves the "
        "means and counts as error; widen the range"
    ]


def _fill_in(
    experiment: Experiment,
    algorithm: str,
    traits: Traits,
    names: list[str] | None,
    edges: Ints | None,
    streams: Streams | None,
) -> Settings:
    e = experiment
    agents = len(names) if names else e.agents or DEFAULT_AGENTS
    if e.agents not in (None, agents):
        raise InputError(f"--agents is {e.agents}, but the input has {agents}; drop --agents")
    if streams and streams.series and edges is not None:
        degree = int(np.bincount(edges.ravel()).max(initial=0))
        reach = max(Counter(series.metric for series in streams.series).values())
    else:
        degree, reach = _degree(e, traits, agents, edges), agents
    if streams:
        dimensions, rounds = streams.values.shape[1], int(np.diff(streams.offsets).max())
    else:
        free = e.live or e.mean_distribution
        dimensions, rounds = (e.dimensions or 1) if free else len(e.means[0]), DEFAULT_ROUNDS
    if e.dimensions not in (None, dimensions):
        raise InputError(f"--dimensions is {e.dimensions}, but the samples have {dimensions}")
    growth, is_family = e.growth, traits.pools_by_prior or algorithm in REGRESSIONS.values()
    if growth is None and is_family and rounds > SINGLE_ROWS and not (e.rounds or e.resample):
        growth = DEFAULT_GROWTH
    settle = traits.settle if e.settle is None else e.settle
    sigma = e.sigma
    if sigma is None and not (streams or e.live):
        sigma = BERNOULLI_SIGMA if e.noise == "bernoulli" else DEFAULT_SIGMA
    filled = {
        "algorithm": algorithm,
        "agents": agents,
        "degree": degree,
        "depth": e.depth or default_depth(reach, degree),
        "rounds": None if e.live else e.rounds or rounds_for(rounds, growth),
        "growth": growth or None,
        "settle": settle if streams and traits.settle else None,
        "sigma": sigma,
        "dimensions": dimensions,
        "drift": e.live if e.drift is None else e.drift,
        "robust": e.live and algorithm in DEFENSIBLE if e.robust is None else e.robust,
        "interval": DEFAULT_LIVE_INTERVAL * e.live if e.interval is None else e.interval,
        "data": e.data and e.data.resolve(),
        "graph": family_of(e.graph)
        or (e.graph.resolve() if isinstance(e.graph, Path) else e.graph),
        "plugin": [str(Path(p).resolve()) if p.endswith(".py") else p for p in e.plugin],
    }
    return Settings(**dict(e) | filled | filled_model(e, algorithm, streams))


def _degree(experiment: Experiment, traits: Traits, agents: int, edges: Ints | None) -> int:
    asked = experiment.degree
    if family := family_of(experiment.graph):
        return family_degree(family, agents, asked, DEFAULT_DEGREE)
    if edges is not None:
        most = int(np.bincount(edges.ravel()).max(initial=0))
        if asked not in (None, most):
            raise InputError(f"--degree {asked}: --graph already fixes the links; drop --degree")
        return most
    if experiment.live:
        # More agents than expected may come, and splicing copes with fewer.
        if asked is not None and asked < min(2, max(agents - 1, 1)):
            raise InputError(f"--degree {asked} cannot connect the agents; use --degree 2")
        return DEFAULT_DEGREE if asked is None else asked
    if asked is None:
        return min(DEFAULT_DEGREE, agents - 1)
    if traits.topology == "graph" or asked >= agents:
        graphs.check_degree(agents, asked)
    elif traits.topology == "everyone" and asked == 0 < agents - 1:
        raise InputError("--degree 0 lets agents ask nobody; use --degree 1")
    return asked


def default_depth(agents: int, degree: int) -> int:
    """The deepest full tree that fits among the agents, and at least 2."""
    depth = 2
    while degree > 1 and depth < limits.MAX_DEPTH and graphs.tree_size(degree, depth + 1) <= agents:
        depth += 1
    return depth
