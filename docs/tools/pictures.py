"""Draw the two figures of concepts.md and the gap of examples/riders.py, each from real runs."""

import runpy
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

import colme
from colme.results.report.style import styled
from colme.results.report.tracks import picture_of

IMAGES = Path(__file__).parents[1] / "images"
BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d1352b", "#999999"


def pooling() -> Figure:
    random = np.random.default_rng(0)
    truth = np.sort(random.normal(4.5, 0.35, 40))
    table = colme.simulate(data=random.normal(truth[:, None], 1.5, (40, 5))).estimates
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = {"Going alone: own means": "local_mean", "Pooling: estimates": "estimate"}
    agents = np.arange(1, len(truth) + 1)
    for axes, title, colour in zip(
        figure.subplots(1, 2, sharey=True), panels, (ORANGE, BLUE), strict=True
    ):
        axes.vlines(agents, truth, table[panels[title]], colour, linewidth=1)
        axes.plot(agents, truth, color="black", linewidth=1.2, label="true means")
        axes.plot(agents, table[panels[title]], "o", color=colour, markersize=4)
        axes.set(title=title, xlabel="40 agents, with five samples each")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure


def cutting() -> Figure:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    for axes, rounds in zip(figure.subplots(1, 3), (1, 420, 1200), strict=True):
        result = colme.simulate(algorithm="b-colme", agents=24, degree=6, rounds=rounds)
        mean = dict(zip(result.estimates["agent"], result.estimates["true_mean"], strict=True))
        places = {}
        for value in (0, 1):
            members = [agent for agent in mean if mean[agent] == value]
            places |= nx.circular_layout(members, center=(2.8 * value, 0))
        live = result.links["live"] == 1
        graph = nx.Graph(zip(result.links["a"][live], result.links["b"][live], strict=True))
        graph.add_nodes_from(mean)
        colours = [GREY if mean[a] == mean[b] else RED for a, b in graph.edges]
        classes = [ORANGE if mean[agent] else BLUE for agent in graph]
        nx.draw(graph, places, axes, node_size=45, node_color=classes, edge_color=colours)
        axes.set_title(f"Round {rounds:,}\n{colours.count(RED)} wrong links")
    return figure


def gap() -> Figure:
    example = runpy.run_path(str(IMAGES.parents[1] / "examples/riders.py"))
    station, hidden = example["STATION"], example["HIDDEN"]
    with tempfile.TemporaryDirectory() as folder:
        data = example["write_with_gap"](Path(folder, "riders.csv"))
        picture = picture_of(colme.simulate(data=data, time_column="date"), station)
    with styled():
        figure = Figure(figsize=(10, 3.2), layout="constrained")
        picture.draw(axes := figure.add_subplot())
        truth = [float(example["DAYS"][day][station]) for day in hidden]
        crosses = axes.plot(np.array(hidden, "datetime64[s]"), truth, "kx", ms=7, label="hidden")
        axes.set_ylabel("riders a day at Quincy/Wells")
        figure.legend(handles=picture.legend() + crosses, loc="outside lower center", ncols=6)
    return figure


if __name__ == "__main__":
    for draw in (pooling, cutting, gap):
        draw().savefig(IMAGES / f"{draw.__name__}.png", dpi=130)
