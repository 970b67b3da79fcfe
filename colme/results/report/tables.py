"""The figures, estimates and settings of a report."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from colme.results.comparison import (
    BOOKKEEPING,
    Series,
    differing,
    flat_settings,
    setting_text,
)
from colme.results.gain import times, to_width
from colme.results.markup import UNKNOWN, Markup, first_rows, joined, table, tag
from colme.results.outcome import (
    has_graph,
    has_tolerance,
    in_file_order,
    key_figures,
    main_columns,
    run_fleet,
    run_gain,
)
from colme.results.result import Result
from colme.settings.experiment import Experiment
from colme.system.wording import counted, percent, rounded

MOST_ROWS = 200


def _whole(value: float) -> str:
    return f"{value:,.0f}"


COMPARED: dict[str, tuple[str, Callable[[float], str]]] = {
    "wrong_estimates_10pct_round": ("10% wrong from round", _whole),
    "wrong_estimates_1pct_round": ("1% wrong from round", _whole),
    "wrong_links_1pct_round": ("1% wrong links from round", _whole),
    "wrong_estimates": ("Wrong at the end", percent),
    "mse": ("Squared error at the end", rounded),
    "mse_local": ("The same, going alone", rounded),
    "worst_mse_ratio": ("Worst ratio to going alone", rounded),
}


def tiles(result: Result) -> Markup:
    """The few figures to take in at a glance."""
    figures, summary = key_figures(result), result.summary
    shown = []
    # The end of a replay in file order says nothing of which is better.
    if not in_file_order(result):
        for name, title, write in (
            ("wrong_estimates", "Wrong estimates", percent),
            ("mse", "Squared error", rounded),
        ):
            ours, alone = figures[name], figures[f"{name}_local"]
            if ours is not None and alone is not None and (name == "mse" or has_tolerance(result)):
                shown.append((title, write(ours), f"{write(alone)} going alone"))
    fleet = run_fleet(result).get("")
    if fleet and isinstance(fleet.low, float) and isinstance(fleet.high, float):
        ends = (fleet.mean, fleet.low, fleet.high)
        mean, low, high = (to_width(np.ravel(v)[0], fleet.high - fleet.low) for v in ends)
        shown.append(("The fleet's mean", mean, f"{low} to {high}"))
    gain = run_gain(result)
    if gain.saved and gain.low is not None and gain.high is not None:
        if gain.is_helping:
            interval = f"{gain.low:.0%} to {gain.high:.0%}"
            shown.append(("Saved by pooling", f"{gain.saved:.0%}", interval))
        else:
            shown.append(("Squared error", f"{times(gain.saved)}×", "that of going alone"))
    if has_graph(result):
        first, live = (result.links[column].sum() for column in ("initial", "live"))
        shown.append(("Live links", _whole(live), f"{first:,} at the start"))
    if summary["messages"]:
        between = f"{rounded(summary['bytes'] / 1e6)} MB among {counted(summary['nodes'], 'node')}"
        shown.append(("Messages", _whole(summary["messages"]), between))
    else:
        shown.append(("Samples", _whole(result.estimates["samples"].sum()), "over all agents"))
    cells = (
        tag("div", tag("span", title), tag("strong", value), tag("span", context))
        for title, value, context in shown
    )
    return tag("div", *cells, class_="tiles")


def comparison_table(everyone: Sequence[Series], keys: Sequence[Markup]) -> Markup:
    figures = [[key_figures(run) for run in series.runs] for series in everyone]
    names = [n for n in COMPARED if any(run[n] is not None for runs in figures for run in runs)]
    rows = (
        [key, str(len(runs)), *(_across([run[n] for run in runs], COMPARED[n][1]) for n in names)]
        for key, runs in zip(keys, figures, strict=True)
    )
    return table(["Settings", "Runs", *(COMPARED[name][0] for name in names)], rows)


def _across(values: Sequence[float | None], write: Callable[[float], str]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return UNKNOWN
    low, high = write(min(known)), write(max(known))
    notes = [f"{low} to {high}"] if low != high else []
    if len(known) < len(values):
        notes.append(f"in {len(known)} of {len(values)} runs")
    return joined([write(fmean(known)), *(tag("small", note) for note in notes)])


def estimates_table(result: Result, *, opened: bool) -> Markup:
    agents = len(result.estimates["agent"])
    which = f"The first {MOST_ROWS} of {agents:,} agents" if agents > MOST_ROWS else "Every agent"
    return tag(
        "details",
        tag("summary", f"{which}; estimates.csv has all rows, columns and digits"),
        first_rows(main_columns(result), MOST_ROWS),
        **({"open": ""} if opened else {}),
    )


def settings_list(results: Sequence[Result]) -> Markup:
    """Those that were chosen or filled in, and behind a fold those left at their defaults."""
    everyone = [flat_settings(result.summary["settings"]) for result in results]
    for settings, result in zip(everyone, results, strict=True):
        if result.summary.get("topology") == "graph" and not settings.get("graph"):
            settings["graph"] = "random" if result.summary["source"] == "live" else "random regular"
    varied = differing(everyone)
    defaults = Experiment().model_dump(mode="json")
    names = dict.fromkeys(name for run in everyone for name in run if name not in BOOKKEEPING)
    chosen = [
        name
        for name in names
        if name in (*varied, "seed", "epsilon", "delta")
        or everyone[0].get(name) != defaults.get(name)
    ]
    if any(result.summary["source"] == "synthetic" for result in results):
        chosen += [] if "means" in chosen or everyone[0].get("mean_distribution") else ["means"]
    rest = _definitions([name for name in names if name not in chosen], everyone)
    return joined(
        [_definitions(chosen, everyone), tag("details", tag("summary", "Defaults"), rest)]
    )


def _definitions(names: Sequence[str], everyone: Sequence[Mapping[str, Any]]) -> Markup:
    entries = []
    for name in names:
        values = dict.fromkeys(setting_text(run.get(name)) or UNKNOWN for run in everyone)
        entries.append(tag("div", tag("dt", name), tag("dd", " | ".join(values))))
    return tag("dl", *entries)
