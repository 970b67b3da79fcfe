"""A run's summary and tables, and the figures that are read off them."""

import math
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.estimate import COLUMNS, PRESENT, declared
from colme.protocol.series import series_of
from colme.results.gain import Fleet, Gain
from colme.settings.groups import FAMILIES
from colme.system.wording import counted

FINAL_METRICS = (
    "wrong_estimates",
    "wrong_estimates_local",
    "mse",
    "mse_local",
    "wrong_links",
    "lost_links",
    "live_links",
)
MOST_COORDINATES = 3
MEANS = ("local_mean", "estimate", "pooled_low", "pooled_high", "true_mean")

Table = dict[str, Array]


@dataclass(frozen=True, repr=False)
class Outcome:
    summary: dict[str, Any]
    """The settings and the outcome, as in summary.json."""
    estimates: Table
    """A row for each agent, as in estimates.csv."""
    metrics: Table
    """A row for each round, as in metrics.csv."""
    links: Table
    """A row for each link, as in links.csv."""

    @property
    def status(self) -> str:
        """How the run ended: `complete`, `stopped`, `degraded` or `failed`."""
        return str(self.summary["status"])

    def coordinate_columns(self, name: str) -> list[str]:
        """The column of the estimates with this name, or for vectors one for each coordinate."""
        if name in self.estimates:
            return [name]
        columns = (f"{name}_{label}" for label in self.summary.get("coordinates", ()))
        return [column for column in columns if column in self.estimates]


def round_from_which(rounds: Ints, holds: Bools) -> int | None:
    """The first round of the final stretch in which something holds."""
    if not len(holds) or not holds[-1]:
        return None
    failures = np.flatnonzero(~holds)
    return int(rounds[failures[-1] + 1 if len(failures) else 0])


def in_file_order(result: Outcome) -> bool:
    return result.summary["source"] == "data" and not result.summary["settings"]["resample"]


def has_tolerance(result: Outcome) -> bool:
    """An estimate is wrong beyond ε in the paper's experiment. A user's table has no such line."""
    return bool(result.summary["source"] == "synthetic")


def series_names(result: Outcome) -> Array:
    """Each row of the estimates, as links.csv names it."""
    table = result.estimates
    rows = series_of(table["agent"].tolist(), list(table.get("metric", ())))
    return np.array([series.label for series in rows], object)


def who_ran(result: Outcome) -> str:
    agents, metrics = result.estimates["agent"], set(result.estimates.get("metric", ()))
    if not metrics:
        return counted(len(agents), "agent")
    return f"{counted(len(set(agents)), 'agent')} with {counted(len(metrics), 'metric')}"


def has_graph(result: Outcome) -> bool:
    """Where agents hear everyone, no link is initial, and the table lists only some live ones."""
    live = result.summary["source"] == "live"
    return bool(result.links["initial"].any() or (live and len(result.links["a"])))


def graph_name(result: Outcome) -> str:
    """The graph at the start, in words."""
    settings = result.summary["settings"]
    graph, degree = settings.get("graph"), settings.get("degree")
    if isinstance(graph, dict):
        return f"a networkx graph named {graph['name']}" if graph["name"] else "a networkx graph"
    if graph in FAMILIES:
        about = "" if graph in ("ring", "complete") else "about "
        return f"a {graph} graph of degree {about}{degree}"
    if graph:
        return f"the edge list {PurePath(graph).name}"
    if result.summary["source"] == "live":
        return f"a random graph of degree at most {degree}"
    return f"a random regular graph of degree {degree}"


def settled_metrics(result: Outcome) -> Table:
    """The metrics without the last rounds of a stopped run, which only some nodes reached."""
    summary, agents = result.summary, result.metrics["agents"]
    shrank = summary["missing_nodes"] or summary.get("left_nodes") or summary["source"] == "live"
    if result.status != "stopped" or shrank or not len(agents):
        return result.metrics
    end = np.flatnonzero(agents == agents.max())[-1] + 1
    return {name: column[:end] for name, column in result.metrics.items()}


def key_figures(result: Outcome) -> dict[str, float | None]:
    """The last round's metrics, and the rounds from which shares stay low. None is unknown."""
    metrics = settled_metrics(result)
    figures: dict[str, float | None] = {}
    for name in FINAL_METRICS:
        last = metrics[name][-1].item() if len(metrics[name]) else math.nan
        figures[name] = None if math.isnan(last) else int(last) if name == "lost_links" else last
    for name in ("wrong_estimates", "wrong_estimates_local", "wrong_links"):
        for level in (10, 1):
            low = metrics[name] <= level / 100
            figures[f"{name}_{level}pct_round"] = round_from_which(metrics["round"], low)
    ratios = error_ratios(metrics)
    fair = not in_file_order(result) and not np.isnan(ratios).all()
    figures["worst_mse_ratio"] = float(np.nanmax(ratios)) if fair else None
    return figures


def run_gain(result: Outcome) -> Gain:
    """Outcomes of the first release have none."""
    return Gain(**result.summary.get("gain", {}))


def run_fleet(result: Outcome) -> dict[str, Fleet]:
    """By metric, which may be empty."""
    stored = result.summary.get("fleet") or {}
    named = stored if "metric" in result.estimates or not stored else {"": stored}
    return {metric: Fleet(**figures) for metric, figures in named.items()}


def flagged(result: Outcome, flag: str) -> Bools:
    cells = result.estimates.get("flags", [""] * len(result.estimates["agent"]))
    return np.array([flag in cell.split() for cell in cells], bool)


def error_ratios(metrics: Table) -> Floats:
    alone = metrics["mse_local"]
    with np.errstate(over="ignore"):
        ratios: Floats = metrics["mse"] / np.where(alone > 0, alone, np.nan)
    return ratios


def main_columns(result: Outcome) -> Table:
    """Those of the estimates that a reader looks for first."""
    table = result.estimates
    means = [c for name in MEANS for c in result.coordinate_columns(name)[:MOST_COORDINATES]]
    # The algorithm's own follow the flags, and a column for one coordinate ends in its label.
    further = [*table][[*table].index("flags") + 1 :] if "flags" in table else []
    labels = result.summary.get("coordinates", ())
    stems = {f"{name}_{label}": name for name in COLUMNS for label in labels}
    brief = [name for name in further if declared(stems.get(name, name)).is_brief]
    marks = [name for name in ("set_aside", "flags") if any(table.get(name, ()))]
    names = ["agent", "metric", *PRESENT, "samples", *means, *brief, "live_links", "group", *marks]
    return {name: table[name] for name in names if name in table}
