"""From an experiment to its recommended settings and its predictions."""

import math
from dataclasses import dataclass

import numpy as np

from colme.coordinator.experiment.compatibility import given, idle_settings, refuse_conflicts
from colme.coordinator.experiment.graphs import check_degree
from colme.coordinator.experiment.job import (
    BERNOULLI_SIGMA,
    DEFAULT_AGENTS,
    DEFAULT_SIGMA,
    algorithm_of,
)
from colme.deploy.prepare import nearest_built_in
from colme.estimate.paper.widths import MeanTest
from colme.estimate.registry import algorithm_names, find_algorithm, load_plugins
from colme.planning import formulas
from colme.planning.formulas import Timing, bytes_a_round, class_gaps
from colme.protocol import limits
from colme.protocol.arrays import Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.values import flag_for
from colme.settings.experiment import Experiment, Settings
from colme.settings.loading import load_options

ALGORITHMS = ("b-colme", "c-colme", "colme", "s-colme")
NOT_MODELLED = (
    "privacy",
    *("data", "live", "graph", "oracle", "rewire", "drift"),
    *("mean_distribution", "spread", "change_round"),
)
MAX_CLASSES = 100
WRONG_SHARES = (0.1, 0.01)
DEFAULT_GAP = 1.0


@dataclass(frozen=True)
class Milestone:
    """The round from which at most a share `wrong` is wrong.

    None is past the longest run that there can be; c-colme's estimates have no bound at all.
    """

    wrong: float
    typical: int | None
    bound: int | None


@dataclass(frozen=True)
class Plan:
    algorithm: str
    agents: int
    class_sizes: list[int]
    gap: float | None
    sigma: float
    epsilon: float
    delta: float
    recommended_degree: int
    recommended_depth: int | None
    degree: int
    """With `depth`, what the predictions assume: as given, or else as recommended."""
    depth: int | None
    links: list[Milestone]
    estimates: list[Milestone]
    estimates_alone: list[Milestone]
    share_alone: float
    tree_depth: int | None
    nodes: int
    bytes_a_round: int
    bytes_a_round_settled: int
    """Once the wrong links are cut."""
    state_bytes: int | None
    """Of all agents, where it grows with N²."""
    warnings: list[str]


# At extreme settings some ratios become infinite, which is the right answer.
@np.errstate(over="ignore", divide="ignore")
def make_plan(experiment: Experiment, gap: float | None = None) -> Plan:
    """With `gap`, the classes' means are that far apart in a row."""
    asked, experiment = experiment.algorithm, _checked(experiment, gap)
    means, sizes = _classes(experiment)
    settings = _settings(experiment, sizes)
    assert settings.method.sigma is not None
    kind, agents, degree = (
        find_algorithm(settings.method.algorithm),
        settings.method.agents,
        settings.method.degree,
    )
    on_graph, has_depth = kind.traits.topology == "graph", "depth" in kind.traits.uses
    test = (
        MeanTest.on_graph(settings, agents * degree)
        if on_graph
        else MeanTest.among_everyone(settings)
    )
    timing = Timing(settings, settings.method.sigma, test, *class_gaps(means, sizes))
    links, estimates = (_on_graph if on_graph else _in_ring)(timing, sizes)
    alone = np.ones(1)
    nodes = settings.launch.nodes or agents
    idle = idle_settings(experiment, settings, kind.traits)
    if asked not in (None, settings.method.algorithm):
        idle.append(
            f"this is the plan of {settings.method.algorithm}, of which {asked} is a subclass"
        )
    return Plan(
        algorithm=settings.method.algorithm,
        agents=agents,
        class_sizes=sizes.tolist(),
        gap=float(timing.gaps.min()) if len(sizes) > 1 else None,
        sigma=settings.method.sigma,
        epsilon=settings.method.epsilon,
        delta=settings.method.delta,
        recommended_degree=formulas.recommended_degree(sizes, settings.method.delta),
        recommended_depth=formulas.recommended_depth(sizes, degree) if has_depth else None,
        degree=degree,
        depth=settings.method.depth if has_depth else None,
        links=links,
        estimates=estimates,
        estimates_alone=[
            _milestone(wrong, timing.noise_typical(alone, wrong), timing.noise_bound(alone, wrong))
            for wrong in WRONG_SHARES
        ],
        share_alone=formulas.share_alone(sizes, degree if on_graph else agents - 1),
        tree_depth=formulas.tree_depth(agents, degree) if on_graph else None,
        nodes=nodes,
        bytes_a_round=round(bytes_a_round(settings, nodes)),
        bytes_a_round_settled=round(
            bytes_a_round(settings, nodes, formulas.right_link_share(sizes))
        ),
        state_bytes=kind.state_bytes(settings, agents) or None,
        warnings=idle + _warnings(settings, sizes, on_graph=on_graph),
    )


def _checked(e: Experiment, gap: float | None) -> Experiment:
    for name in NOT_MODELLED:
        if getattr(e, name):
            raise InputError(
                f"a plan is for fixed classes on a random graph, not {flag_for(name)}; drop it, or "
                "try the experiment with colme simulate"
            )
    load_plugins(e.plugin)
    asked = algorithm_of(e, replay=False)
    algorithm = nearest_built_in(find_algorithm(asked)) if asked in algorithm_names() else None
    if algorithm not in ALGORITHMS:
        raise InputError(f"--algorithm {asked}: a plan is for one of {', '.join(ALGORITHMS)}")
    if gap is not None and given(e, "means"):
        raise InputError("--means already fixes the smallest gap; drop it, or drop --gap")
    if max(len(e.means), len(e.shares or ())) > MAX_CLASSES:
        raise InputError(f"a plan is for at most {MAX_CLASSES} classes; list fewer")
    if not given(e, "means"):
        means = [place * (gap or DEFAULT_GAP) for place in range(len(e.shares or e.means))]
        e = load_options(Experiment, None, dict(e) | {"means": means})
    refuse_conflicts(e, algorithm, find_algorithm(algorithm).traits, replay=False)
    return e.model_copy(update={"algorithm": algorithm, "agents": e.agents or DEFAULT_AGENTS})


def _classes(e: Experiment) -> tuple[Floats, Ints]:
    """The distinct means, and how many agents have each."""
    assert e.agents is not None
    shares = np.array(e.shares or [1.0] * len(e.means))
    ends = np.floor(np.cumsum(shares) / shares.sum() * e.agents + 0.5)
    means, labels = np.unique(np.array(e.means), axis=0, return_inverse=True)
    sizes = np.bincount(labels.reshape(-1), np.diff(ends, prepend=0)).astype(np.int64)
    if not sizes.all():
        raise InputError(f"with --agents {e.agents} a class has no agent; raise it or its --shares")
    return means, sizes


def _settings(e: Experiment, sizes: Ints) -> Settings:
    agents = int(sizes.sum())
    degree = formulas.recommended_degree(sizes, e.delta) if e.degree is None else e.degree
    if e.algorithm in ("b-colme", "c-colme") or not 0 < degree < agents:
        check_degree(agents, degree)
    if e.nodes and e.nodes > agents:
        raise InputError(f"--nodes {e.nodes} is more than the agents; use --nodes {agents}")
    filled = {
        "degree": degree,
        "depth": e.depth or formulas.recommended_depth(sizes, degree),
        "sigma": e.sigma or (BERNOULLI_SIGMA if e.noise == "bernoulli" else DEFAULT_SIGMA),
        "dimensions": len(e.means[0]),
        "drift": False,
        "robust": False,
        "interval": 0.0,
    }
    return Settings(**dict(e) | filled)


def _milestone(wrong: float, typical: float, bound: float) -> Milestone:
    rounds = [math.ceil(r) if r <= limits.MAX_ROUNDS else None for r in (typical, bound)]
    return Milestone(wrong, *rounds)


def _links(timing: Timing, links_a_pair: float, lap: int) -> list[Milestone]:
    """`lap` is the rounds that it takes to hear from everyone again."""
    if not len(timing.gaps):
        return []
    bound = timing.links_bound() + 1 + lap
    # With ln 2 wrong links expected, it is as likely as not that there is none.
    none = math.log(2) / (timing.pairs.sum() * links_a_pair)
    return [
        _milestone(wrong, timing.links_typical(max(wrong, none)) + 1 + lap / 2, bound)
        for wrong in (*WRONG_SHARES, 0.0)
    ]


def _on_graph(timing: Timing, sizes: Ints) -> tuple[list[Milestone], list[Milestone]]:
    settings = timing.settings
    consensus = settings.method.algorithm == "c-colme"
    hops = limits.MAX_DEPTH if consensus else settings.method.depth
    pools = formulas.pool_sizes(sizes, settings.method.degree, hops)
    estimates = []
    for wrong in WRONG_SHARES:
        # A share w of wrong links pulls estimates about wΔ away, and so at most wΔ/ε past ε.
        harmless = wrong * settings.method.epsilon / timing.gaps
        cut = timing.links_typical(harmless, over=settings.method.epsilon)
        typical = max(cut + 1, timing.noise_typical(pools, wrong)) + hops
        bound = max(timing.links_bound() + 1, timing.noise_bound(pools, wrong)) + hops
        estimates.append(_milestone(wrong, typical, math.inf if consensus else bound))
    return _links(
        timing, settings.method.degree / max(settings.method.agents - 1, 1), lap=0
    ), estimates


def _in_ring(timing: Timing, sizes: Ints) -> tuple[list[Milestone], list[Milestone]]:
    settings = timing.settings
    lap = math.ceil((settings.method.agents - 1) / max(settings.method.degree, 1))
    pools = formulas.class_sizes_by_agent(sizes).astype(np.float64)
    estimates = []
    for wrong in WRONG_SHARES:
        # Wrong partners gather at the few agents whose own means are furthest off.
        harmless = np.minimum(wrong, settings.method.epsilon / timing.gaps)
        cut = timing.links_typical(harmless, over=settings.method.epsilon)
        typical = max(cut, timing.noise_typical(pools, wrong)) + 1 + lap / 2
        bound = max(timing.links_bound(), timing.noise_bound(pools, wrong)) + 1 + lap
        estimates.append(_milestone(wrong, typical, bound))
    return _links(timing, 1.0, lap), estimates


def _warnings(settings: Settings, sizes: Ints, *, on_graph: bool) -> list[str]:
    warnings = []
    branching = sizes.min() / settings.method.agents * (settings.method.degree - 1)
    if (
        on_graph
        and branching < formulas.LEAST_BRANCHING
        and settings.method.degree < settings.method.agents - 1
    ):
        warnings.append(
            f"the smallest class will fall into pieces: its share × (degree − 1) is "
            f"{branching:.2g}, and should be {formulas.LEAST_BRANCHING}; "
            "raise --degree, or --rewire"
        )
    if settings.stream.noise == "student-t" and settings.links.width == "sub-gaussian":
        warnings.append("the bounds do not hold for student-t noise without --width fourth-moment")
    if settings.links.alpha != "restart" or settings.links.weighting != "simple":
        warnings.append("the predictions are for --alpha restart and --weighting simple")
    return warnings
