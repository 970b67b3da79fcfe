"""What a sweep is asked to run, checked and laid out before any of it starts."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from colme.coordinator.experiment.job import Job
from colme.coordinator.experiment.options import option_names
from colme.deploy.prepare import local_node_count, options_model, prepare
from colme.estimate.registry import find_algorithm, load_plugins
from colme.node.io.memory import check_memory
from colme.protocol.errors import InputError
from colme.protocol.values import Texts, Whole, flag_for, parse_value
from colme.results.comparison import BOOKKEEPING, FILES, OPTION, flat_settings, setting_text
from colme.settings.experiment import Experiment
from colme.settings.files import load_experiment
from colme.settings.loading import load_options

MAX_RUNS = 2000
NAMING = "0.1.0"
"""Hashed into the name of each run. With another value, no stored sweep would carry on."""
# Commas belong to the values of these, so semicolons separate one value from the next.
WITH_COMMAS = ("means", "shares", "mean_distribution")


def _values(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _dotted(vary: Any) -> Any:
    """TOML reads option.KEY as a table within the table."""
    if not isinstance(vary, Mapping):
        return vary
    flat = dict(vary)
    for name in ("option", "options"):
        if isinstance(flat.get(name), Mapping):
            flat |= {OPTION + key: values for key, values in flat.pop(name).items()}
    return flat


Combination = tuple[Experiment, dict[str, Any]]
Values = Annotated[list[Any], Field(min_length=1), BeforeValidator(_values)]


class Sweep(Experiment):
    """An experiment, and the ways in which to vary it."""

    out: Path | None = None
    """The sweep's folder. Default: one under results/ that is named after the settings."""
    overwrite: bool = False
    """Start afresh, and remove the runs of the sweep in --out."""
    no_report: bool = False
    """Skip report.html, figure.png and figure.pdf."""
    nodes: Annotated[Whole, Field(ge=1)] | None = None
    """Run on this many node processes, over sockets. Default: simulate, unless there are faults."""
    seeds: Annotated[Whole, Field(ge=1, le=MAX_RUNS)] = 1
    """Run each combination with this many seeds, counting up from --seed."""
    vary: Annotated[dict[str, Values], BeforeValidator(_dotted)] = Field(default_factory=dict)
    """The values of each setting that varies. Every combination is run."""
    plots: Texts = ()
    """The plots in the figure, of wrong-estimates, squared-error, wrong-links and live-links."""


@dataclass(frozen=True)
class Point:
    """One run of a sweep."""

    experiment: Experiment
    varied: dict[str, str]
    """As text, with the algorithm first and without the seed."""
    fingerprint: str

    @property
    def name(self) -> str:
        """Of its folder. Other settings or other data give another name."""
        algorithm = re.sub(r"[^A-Za-z0-9-]", "-", self.varied["algorithm"])[:40]
        return f"{algorithm}-{self.fingerprint}-seed{self.experiment.seed}"

    @property
    def on_nodes(self) -> bool:
        return bool(self.experiment.nodes) or self.strikes_nodes

    @property
    def strikes_nodes(self) -> bool:
        return any(fault.kind != "lie" for fault in self.experiment.faults)

    def __str__(self) -> str:
        return _described(self.varied | {"seed": self.experiment.seed})


def setting_name(written: str) -> str:
    table, dot, key = written.strip().strip("-").replace("-", "_").partition(".")
    return (
        OPTION + key
        if dot and table.lower() in ("option", "options")
        else (table + dot + key).lower()
    )


def parse_vary(flags: Sequence[str]) -> dict[str, list[Any]]:
    """The values in each --vary NAME=A,B; a repeated name gets more of them."""
    axes: dict[str, list[Any]] = {}
    for text in flags:
        written, _, listed = text.partition("=")
        name = setting_name(written)
        separators = ";" if name in WITH_COMMAS else "[,;]"
        if name.startswith(OPTION):
            separators = ";" if ";" in listed else r",(?![^\[{]*[]}])"
        values = [value.strip() for value in re.split(separators, listed)]
        if not (name and all(values)):
            raise InputError(
                f"--vary {text}: give a setting and its values, as in --vary depth=2,3"
            )
        axes.setdefault(name, []).extend(
            map(parse_value, values) if name.startswith(OPTION) else values
        )
    return axes


def load_sweep(path: Path | None, flags: Mapping[str, Any], vary: Sequence[str]) -> Sweep:
    """Flags win over the file: one that fixes a setting also stops the file from varying it."""
    sweep, asked = load_experiment(Sweep, path, flags), parse_vary(vary)
    options = load_options(Sweep, None, {"options": flags.get("options", {})}).options
    fixed = {name: flag_for(name) for name in flags}
    fixed |= {setting_name(OPTION + key): f"--option {key}" for key in options}
    for name in asked.keys() & fixed.keys():
        raise InputError(f"{fixed[name]} fixes what --vary {name} varies; drop one")
    axes = {}
    for written, values in sweep.vary.items():
        name = setting_name(written)
        if path and name in (*FILES, "plugin"):
            values = [_anchored(name, value, path) for value in values]
        if name not in fixed and not (name == "seed" and "seeds" in flags):
            axes[name] = values
    seeds = 1 if "seed" in asked and "seeds" not in flags else sweep.seeds
    return sweep.model_copy(update={"vary": axes | asked, "seeds": seeds})


def _anchored(name: str, value: Any, file: Path) -> Any:
    """As elsewhere in an experiment file, a path starts at the file's folder."""
    is_path = isinstance(value, str) and (name in FILES or value.endswith(".py"))
    return str(file.absolute().parent / value) if is_path and value[:2] != "~/" else value


def lay_out(sweep: Sweep) -> list[Point]:
    """Every run, seed after seed, so that a sweep cut short still compares all its settings."""
    axes = dict(sweep.vary)
    if "seed" in axes and sweep.seeds > 1:
        raise InputError("seeds counts seeds and vary lists them; use only one")
    for name in axes.keys() & {*BOOKKEEPING, *Sweep.model_fields.keys() - Experiment.model_fields}:
        raise InputError(f"{name} belongs to the whole sweep, and cannot vary; use --{name}")
    listed = axes.pop("seed", range(sweep.seed, sweep.seed + sweep.seeds))
    if (count := math.prod(map(len, (listed, *axes.values())))) > MAX_RUNS:
        raise InputError(f"{count:,} runs are over a sweep's limit of {MAX_RUNS:,}; split it")
    seeds = [_experiment({}, {"seed": seed}).seed for seed in listed]

    shared = {name: getattr(sweep, name) for name in Experiment.model_fields.keys() - BOOKKEEPING}
    combinations = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    # All the quick checks come before the first slow one, which reads data and draws a graph.
    experiments = [_experiment(shared | {"seed": seeds[0]}, chosen) for chosen in combinations]
    pairs = list(zip(experiments, combinations, strict=True))
    firsts = [_point(*pair) for pair in (_own_options(pairs) if "algorithm" in axes else pairs)]
    points: dict[str, Point] = {}
    for seed, first in itertools.product(seeds, firsts):
        point = replace(first, experiment=first.experiment.model_copy(update={"seed": seed}))
        if points.setdefault(point.name, point) is not point:
            raise InputError(f"the sweep has {point} twice; list each value once")
    return list(points.values())


def _own_options(pairs: Sequence[Combination]) -> Iterator[Combination]:
    """An algorithm without an option that another has is run once, as its baseline."""
    known = {}
    for (name, plugins), chosen in {(e.algorithm, e.plugin): c for e, c in pairs}.items():
        try:
            load_plugins(plugins)
            names = option_names(options_model(find_algorithm(str(name))))
        except InputError as error:
            raise _blamed(error, chosen) from None
        known[name, plugins] = {setting_name(OPTION + key) for key in names}
    anyones, baselines = set().union(*known.values()), set()
    for experiment, chosen in pairs:
        foreign = anyones - known[experiment.algorithm, experiment.plugin]
        kept = {name: value for name, value in chosen.items() if name not in foreign}
        if repr(kept) not in baselines:
            options = experiment.options.items()
            own = {
                key: value for key, value in options if setting_name(OPTION + key) not in foreign
            }
            yield experiment.model_copy(update={"options": own}), kept
        if kept != chosen:
            baselines.add(repr(kept))


def _described(chosen: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in chosen.items())


def _blamed(error: InputError, chosen: Mapping[str, Any]) -> InputError:
    return InputError(f"with {_described(chosen)}: {error}") if chosen else error


def _experiment(shared: Mapping[str, Any], chosen: Mapping[str, Any]) -> Experiment:
    values = {**shared, **{k: v for k, v in chosen.items() if not k.startswith(OPTION)}}
    varied = {k.removeprefix(OPTION): v for k, v in chosen.items() if k.startswith(OPTION)}
    try:
        experiment = load_options(Experiment, None, values, flags=False)
        options = load_options(Experiment, None, {"options": varied}, flags=False).options
        return experiment.model_copy(update={"options": experiment.options | options})
    except InputError as error:
        raise _blamed(error, chosen) from None


def _point(experiment: Experiment, chosen: Mapping[str, Any]) -> Point:
    try:
        if experiment.live:
            raise InputError("a live run has no end, so it cannot be swept; drop --live")
        job = prepare(experiment)
        check_memory(job.settings, job.settings.method.agents)
        job.settings.fault_plan.check_nodes(local_node_count(job.settings))
    except InputError as error:
        raise _blamed(error, chosen) from None
    settings = flat_settings(job.settings.flat())
    varied = {
        name: setting_text(value)
        for name, value in settings.items()
        if setting_name(name) in ("algorithm", *chosen)
    }
    return Point(experiment, varied, fingerprint_of(job))


def fingerprint_of(job: Job) -> str:
    """Of all that decides a run's results, but the seed."""
    settings, launch = job.settings, job.settings.launch
    unseeded = replace(job, settings=settings.but(seed=0))
    sources = (settings.table.data, settings.population.graph)
    plugins = [Path(plugin).read_bytes() for plugin in launch.plugin if plugin.endswith(".py")]
    inputs = ([getattr(file, "name", None) for file in sources], plugins, job.streams and job.names)
    parts = (NAMING, unseeded.fingerprint, launch.nodes, launch.grace, inputs)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
