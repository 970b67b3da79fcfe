"""The graph before and after a run."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from colme.protocol.arrays import Bools, Floats, Ints, both_ways
from colme.results.outcome import series_names
from colme.results.report.style import FAINT, GREY, PALETTE, printable
from colme.results.result import Result
from colme.system.wording import counted, rounded

MOST_LINKS = 3000
MOST_CLASSES = 6
MOST_COORDINATES = 3
LAYOUT_STEPS = 60
CUT_LENGTH = 4.0  # Cut links are long, so that the groups stand apart.
KEPT_COLOUR = "#56616c"
CUT_COLOUR = "#e69f00"
NEW_COLOUR = "#009e73"
UNKNOWN_COLOUR = "#c3c9cf"
MOST_AGENTS = 300
MOST_GROUPS = 6


@dataclass(frozen=True)
class Sample:
    agents: Ints
    """Rows of the estimates, in order."""
    links: Ints
    """Pairs of places in `agents`."""
    initial: Bools
    live: Bools


def sample_graph(result: Result) -> Sample:
    row_of = {name: row for row, name in enumerate(series_names(result).tolist())}
    ends = [[row_of.get(name, -1) for name in result.links[end].tolist()] for end in "ab"]
    links, live = np.array(ends, np.int64).T, result.links["live"] > 0
    groups = result.estimates["group"]
    if len(groups) <= MOST_AGENTS:
        agents = np.arange(len(groups))
    else:
        known = (links >= 0).all(axis=1)
        agents = _grow(groups, links[known], live[known])
    inside = np.isin(links, agents).all(axis=1)
    initial = result.links["initial"][inside] > 0
    return Sample(agents, np.searchsorted(agents, links[inside]), initial, live[inside])


def _grow(groups: Ints, links: Ints, live: Bools) -> Ints:
    """Agents drawn at random from a large graph share no links, so spread along the links.

    The largest groups take turns, and each adds the neighbour with most links into the sample.
    """
    near, far = both_ways(links).T
    order = np.argsort(near, kind="stable")
    far, live = far[order], np.tile(live, 2)[order]
    starts = np.searchsorted(near[order], np.arange(len(groups) + 1))
    largest = np.argsort(-np.bincount(groups), kind="stable")[:MOST_GROUPS].tolist()
    # Dictionaries, for their order: among equals, the one met first is taken.
    frontiers: dict[int, dict[int, None]] = {group: {} for group in largest}
    ties: Counter[int] = Counter()
    chosen: set[int] = set()

    def take(agent: int) -> None:
        chosen.add(agent)
        frontiers.get(groups[agent], {}).pop(agent, None)
        span = slice(starts[agent], starts[agent + 1])
        for other, kept in zip(far[span].tolist(), live[span].tolist(), strict=True):
            ties[other] += 1
            group = groups[other]
            if other not in chosen and group in frontiers and (kept or not frontiers[group]):
                frontiers[group][other] = None

    by_degree = np.lexsort((-np.diff(starts), groups != largest[0]))
    strangers = (agent for agent in by_degree.tolist() if agent not in chosen)
    while len(chosen) < MOST_AGENTS:
        turns = [frontier for frontier in frontiers.values() if frontier]
        for frontier in turns[: MOST_AGENTS - len(chosen)]:
            take(max(frontier, key=ties.__getitem__))
        if not turns:
            met = (agent for agent, _ in ties.most_common() if agent not in chosen)
            take(next(itertools.chain(met, strangers)))
    return np.array(sorted(chosen))


def _positions(sample: Sample) -> Floats:
    """Stress majorization: distance on the page follows distance along links."""
    count = len(sample.agents)
    wanted = np.full((count, count), np.inf)
    a, b = sample.links.T
    wanted[a, b] = wanted[b, a] = np.where(sample.live, 1.0, CUT_LENGTH)
    np.fill_diagonal(wanted, 0)
    for via in range(count):
        np.minimum(wanted, wanted[:, via, None] + wanted[via], out=wanted)
    wanted[np.isinf(wanted)] = wanted[np.isfinite(wanted)].max() + 1

    squares = wanted**2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(-squares / 2)
    points = directions[:, [-1, -2]] * np.sqrt(np.abs(spreads[[-1, -2]]))
    points += np.random.default_rng(0).normal(0, 0.1, points.shape)

    weight = 1 / np.where(wanted > 0, wanted, np.inf) ** 2
    for _ in range(LAYOUT_STEPS):
        x, y = points.T
        apart = np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) + 1e-9
        push = weight * wanted / apart
        goal = (weight - push) @ points + push.sum(axis=1, keepdims=True) * points
        points += 0.9 * (goal / weight.sum(axis=1, keepdims=True) - points)
    return np.asarray(points)


def draw_network(result: Result) -> tuple[Figure, str]:
    """The picture and its caption, for a run that has links."""
    sample, everyone = sample_graph(result), len(result.estimates["agent"])
    points = _positions(sample)
    figure = Figure((10.4, 4.9))
    changed = not np.array_equal(result.links["initial"], result.links["live"])
    if changed:
        before, after = figure.subplots(1, 2)
        views = [(before, "Before", "initial"), (after, "After", "live")]
        figure.add_artist(Line2D([0.5, 0.5], [0.14, 0.98], color=FAINT))
    else:
        before = after = figure.subplots()
        before.set_box_aspect(0.8)
        views = [(before, "Before and after", "live")]
    figure.subplots_adjust(left=0.01, right=0.99, top=0.93, bottom=0.13, wspace=0.1)

    drawn = np.random.default_rng(0).permutation(len(sample.links)) < MOST_LINKS
    kept = sample.initial & sample.live
    # The table cannot tell a cut from a link that went with its node, or that a newcomer split.
    departed = result.summary["missing_nodes"] or result.summary.get("left_nodes")
    gone = "link gone" if departed or result.summary["source"] == "live" else "link cut"
    keys = []
    for label, chosen, colour, sides in (
        (gone, sample.initial & ~kept, CUT_COLOUR, [before]),
        ("link kept", kept, KEPT_COLOUR, [axes for axes, _, _ in views]),
        ("new link", sample.live & ~kept, NEW_COLOUR, [after]),
    ):
        if chosen.any():
            keys.append(Line2D([], [], color=colour, label=label))
            for axes in sides:
                _draw_links(axes, points[sample.links[chosen & drawn]], colour, int(drawn.sum()))
    faces, classes = _colour_agents(figure, result, sample.agents)
    size = float(np.clip(4000 / len(points), 16, 110))
    for axes, title, links in views:
        axes.scatter(*points.T, s=size, c=faces, edgecolors="white", linewidths=0.6, zorder=3)
        axes.set_title(f"{title}: {counted(result.links[links].sum(), 'link')}", loc="center")
        axes.set_axis_off()
    figure.legend(
        handles=[*classes, *keys],
        loc="lower center" if classes else "lower left",
        ncols=5,
        fontsize=9,
    )

    caption = "Each agent has the same place in both pictures." if changed else "No link changed."
    if len(points) < everyone:
        caption += (
            f" Drawn are {len(points)} of the {everyone:,} agents, found by following live links, "
            "and only the links among those."
        )
    if not drawn.all():
        caption += f" Of {len(drawn):,} links, {MOST_LINKS:,} are drawn."
    return figure, caption


def _draw_links(axes: Axes, ends: Floats, colour: str, crowd: int) -> None:
    # One line with gaps is far smaller and quicker than a line for each link.
    gaps = np.full((len(ends), 1, 2), np.nan)
    x, y = np.concatenate((ends, gaps), axis=1).reshape(-1, 2).T
    width = float(np.clip(12 / np.sqrt(crowd), 0.2, 1.2))
    axes.plot(x, y, color=colour, linewidth=width, alpha=0.7)


def _colour_agents(figure: Figure, result: Result, agents: Ints) -> tuple[Floats, list[Line2D]]:
    """A few true means get a colour and a key each; anything else gets a colour bar."""
    live = result.summary["source"] == "live"
    name, words = ("estimate", "estimate") if live else ("true_mean", "true mean")
    columns = result.coordinate_columns(name)
    values = np.column_stack([result.estimates[column][agents] for column in columns])
    means, classes = np.unique(values, axis=0, return_inverse=True)
    if not live and len(means) <= MOST_CLASSES and np.isfinite(means).all():
        keys = [
            Line2D([], [], color=colour, marker="o", linestyle="", label=f"mean {_written(mean)}")
            for colour, mean in zip(PALETTE, means, strict=False)
        ]
        return to_rgba_array(PALETTE)[classes.reshape(-1)], keys

    first = values[:, 0]
    known = np.isfinite(first)
    faces = to_rgba_array([UNKNOWN_COLOUR] * len(first))
    if known.any():
        scale = ScalarMappable(Normalize(first[known].min(), first[known].max()), "viridis")
        bar = figure.colorbar(scale, figure.add_axes((0.68, 0.06, 0.26, 0.022)), location="bottom")
        bar.ax.tick_params(labelsize=9)
        bar.outline.set_visible(False)
        label = columns[0].replace(name, words, 1).replace(f"{words}_", f"{words} of ", 1)
        figure.text(0.67, 0.06, printable(label[:60]), ha="right", size=9, color=GREY)
        faces[known] = scale.to_rgba(first[known])
    return faces, []


def _written(mean: Floats) -> str:
    more = ":…" if len(mean) > MOST_COORDINATES else ""
    return ":".join(rounded(value) for value in mean[:MOST_COORDINATES]) + more
