"""Runs that differ only in their seed, gathered and named by what sets them apart."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np

from colme.protocol.arrays import Floats, Ints, find
from colme.protocol.errors import InputError
from colme.results.outcome import Table, settled_metrics
from colme.results.result import Result
from colme.settings.experiment import Experiment
from colme.system.wording import counted

BOOKKEEPING = ("out", "overwrite", "no_report")
FILES = ("data", "graph")
OPTION = "option."
MOST_POINTS = 600


@dataclass(frozen=True)
class Band:
    """A metric over the runs of a series, with NaN in rounds that none of them knows."""

    rounds: Ints
    low: Floats
    mean: Floats
    high: Floats

    def matches(self, other: "Band") -> bool:
        """Whether one line would hide the other."""
        return np.array_equal(self.rounds, other.rounds) and np.allclose(
            self.mean, other.mean, rtol=1e-6, atol=0, equal_nan=True
        )


@dataclass(frozen=True)
class Series:
    label: str
    settings: dict[str, Any]
    """All but the seed."""
    runs: list[Result]

    @cached_property
    def _metrics(self) -> list[Table]:
        return [settled_metrics(run) for run in self.runs]

    @cached_property
    def rounds(self) -> Ints:
        """Enough of them to draw, on a linear axis and on a logarithmic one."""
        rounds = np.unique(np.concatenate([metrics["round"] for metrics in self._metrics]))
        if len(rounds) <= MOST_POINTS:
            return rounds
        evenly = np.linspace(1, len(rounds), MOST_POINTS)
        early = np.geomspace(1, len(rounds), MOST_POINTS // 4)
        return rounds[np.unique(np.rint(np.concatenate((evenly, early))).astype(np.int64)) - 1]

    def band(self, metric: str) -> Band:
        values = np.full((len(self.runs), len(self.rounds)), np.nan)
        for row, metrics in zip(values, self._metrics, strict=True):
            places = find(metrics["round"], self.rounds)
            row[places >= 0] = metrics[metric][places[places >= 0]]
        known = np.isfinite(values)
        values[~known] = np.nan
        mean = np.nansum(values, axis=0) / np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        return Band(self.rounds, np.fmin.reduce(values), mean, np.fmax.reduce(values))


def flat_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With each of the algorithm's options as option.KEY, and a graph from Python by a name."""
    # An older run lacks the later settings, and ran as with their defaults.
    later = Experiment().model_dump(mode="json", exclude=set(settings))
    flat = {**settings, **later}
    options = flat.pop("options")
    if isinstance(graph := flat.get("graph"), dict):
        digest = zlib.crc32(repr(graph).encode())
        flat["graph"] = f"{graph['name'] or 'networkx'} #{digest:08x}"
    return flat | {OPTION + key: value for key, value in options.items()}


def gather(results: Sequence[Result], labels: Sequence[str] = ()) -> list[Series]:
    """`labels` replace the names that the settings give, in the order of first appearance."""
    ignored = {"seed", *BOOKKEEPING}
    # A plugin sets runs apart only where two may define one algorithm.
    sources = {
        (settings["algorithm"], *settings["plugin"])
        for settings in (result.summary["settings"] for result in results)
        if settings.get("plugin")
    }
    if len(sources) == len({algorithm for algorithm, *_ in sources}):
        ignored.add("plugin")
    groups: list[tuple[dict[str, Any], list[Result]]] = []
    for result in results:
        stored = flat_settings(result.summary["settings"])
        settings = {name: value for name, value in stored.items() if name not in ignored}
        fitting = (runs for theirs, runs in groups if theirs == settings and _fits(result, runs))
        if runs := next(fitting, None):
            runs.append(result)
        else:
            groups.append((settings, [result]))
    everyone = [settings for settings, _ in groups]
    names = differing(everyone)
    # A file goes by its name alone, unless that would mistake it for another.
    paths = {str(settings[name]) for settings in everyone for name in FILES if settings.get(name)}
    brief = len({PurePath(path).name for path in paths}) == len(paths)
    series: list[Series] = []
    for place, (settings, runs) in enumerate(groups):
        label = _label(settings, names, brief=brief)
        if settings in everyone[:place]:
            label += f" ({runs[0].path.name if runs[0].path else place + 1})"
        series.append(Series(label, settings, runs))
    if labels and len(labels) != len(series):
        raise InputError(
            f"give --label once for each line, not {counted(len(labels), 'time')}. Runs that "
            f"differ only in their seed share a line, so these make {len(series)}: "
            + "; ".join(one.label for one in series)
        )
    return [replace(one, label=new) for one, new in zip(series, labels, strict=False)] or series


def _fits(result: Result, runs: Sequence[Result]) -> bool:
    """One seed with two outcomes means that something else changed, such as a plugin's code."""
    seed, errors = result.summary["settings"]["seed"], result.metrics["mse"]
    return all(
        np.array_equal(run.metrics["mse"], errors, equal_nan=True)
        for run in runs
        if run.summary["settings"]["seed"] == seed
    )


def differing(everyone: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for settings in everyone for name in settings)
    return [
        name
        for name in names
        if any(settings.get(name) != everyone[0].get(name) for settings in everyone)
    ]


def setting_text(value: Any, separator: str = ",") -> str:
    """A setting from summary.json, as its flag would be written."""
    if isinstance(value, list):
        return separator.join(setting_text(item, ":") for item in value)
    if isinstance(value, dict):
        given = (f"{key}={setting_text(item)}" for key, item in value.items() if item is not None)
        return f"({' '.join(given)})"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _label(settings: Mapping[str, Any], names: list[str], *, brief: bool) -> str:
    parts = [str(settings["algorithm"])]
    for name in names:
        value = settings.get(name)
        if name.startswith(OPTION) and name in settings:
            parts.append(f"{name.removeprefix(OPTION)} {setting_text(value) or 'none'}")
        elif value is True:
            parts.append(name)
        elif name != "algorithm" and value is not False and (text := setting_text(value)):
            parts.append(f"{name} {PurePath(text).name if brief and name in FILES else text}")
    return ", ".join(parts)
