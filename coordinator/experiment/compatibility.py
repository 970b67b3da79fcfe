"""Settings that contradict each other are refused, and those that do nothing are pointed out."""

from collections.abc import Iterator

import numpy as np

from colme.data.cells import did_you_mean
from colme.data.measures import WEIGHTS
from colme.data.streams import Streams
from colme.estimate.models.design import INTERCEPT, OTHER, Design
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.ranges import by_metric, parse_ranges
from colme.protocol.traits import Traits
from colme.protocol.values import flag_for
from colme.settings.experiment import Experiment, Settings
from colme.settings.models import REGRESSIONS
from colme.settings.privacy import family_conflicts, privacy_conflicts, range_conflicts
from colme.settings.table import TableSettings

SYNTHETIC = ("means", "shares", "spread", "mean_distribution", "noise", "noise_df", "change_round")
TABLE = tuple(name for name in TableSettings.model_fields if name != "data")


def given(experiment: Experiment, name: str) -> bool:
    return bool(getattr(experiment, name) != Experiment.model_fields[name].default)


def refuse_conflicts(experiment: Experiment, algorithm: str, traits: Traits, replay: bool) -> None:
    for problem in _conflicts(experiment, algorithm, traits, replay):
        raise InputError(problem)


def _conflicts(e: Experiment, algorithm: str, traits: Traits, replay: bool) -> Iterator[str]:
    if e.privacy:
        yield from privacy_conflicts(e, e.test, algorithm, traits)
        yield from family_conflicts(e, e.weight_columns)
        yield from range_conflicts(e.common_range)
    yield from _family_conflicts(e, algorithm, traits, replay)
    if e.growth and (e.resample or not replay):
        yield "--growth is for the rows of --data, in order; drop it"
    if e.growth and not (traits.pools_by_prior or algorithm in REGRESSIONS.values()):
        yield f"{algorithm} takes one sample a round; drop --growth"
    yield from model_conflicts(e, algorithm, traits, replay)
    if e.live:
        for name in ("data", "graph", "rounds", "resample", "oracle", *SYNTHETIC, *TABLE):
            if given(e, name) and (kind := name.removesuffix("_column")) in WEIGHTS:
                yield f'in a live run each record brings its own "{kind}"; drop {flag_for(name)}'
            elif given(e, name):
                yield f"{flag_for(name)} belongs to experiments; drop it, or drop --live"
        if traits.topology == "everyone":
            yield f"{algorithm} needs a fixed ring of agents; with --live, use mix-colme or b-colme"
        if e.interval == 0:
            yield "--live needs an --interval above 0, since agents tick by the clock"
    elif replay:
        for name in ("oracle", *SYNTHETIC):
            if given(e, name):
                yield f"{flag_for(name)} needs synthetic streams; drop it, or drop --data"
    else:
        for name in ("resample", *TABLE):
            if given(e, name):
                yield f"{flag_for(name)} needs --data FILE"
        yield from _population_conflicts(e)
    if traits.topology == "everyone":
        for name in ("graph", "rewire", "drift"):
            if getattr(e, name):
                yield f"{algorithm} has no links, so {flag_for(name)} cannot work; try b-colme"
    if not traits.sends_summary and (traits.cuts or traits.topology == "everyone"):
        use, cure = ("cutting links", "cuts=False")
        if traits.topology == "everyone":
            use, cure = "the topology 'everyone'", "topology='graph', cuts=False"
        yield (
            f"{algorithm} has sends_summary=False, but {use} needs each agent's count and mean; "
            f"give it Traits({cure}, sends_summary=False), or let it send them"
        )
    if e.rewire and not traits.cuts:
        yield f"{algorithm} cuts no link, so there is nothing to --rewire; try b-colme"
    if e.rewire and e.oracle:
        yield "--oracle allows only right links, and --rewire tries any; choose one"
    if e.test == "joint" and e.width == "fourth-moment":
        yield "--test joint assumes sub-Gaussian noise; use --test paper with that --width"


def _family_conflicts(e: Experiment, algorithm: str, traits: Traits, replay: bool) -> Iterator[str]:
    weighted = [f"--{kind}-column" for kind in e.weight_columns]
    angles = ["--kind angle"] * ("angle" in by_metric(e.kind).values())
    beside = [*weighted, *angles, *["--quantiles"] * bool(e.quantiles)]
    fading = ["--half-life"] * bool(e.half_life and algorithm not in REGRESSIONS.values())
    for flag in () if traits.pools_by_prior else (*beside, *fading):
        if e.has_model:
            yield f"the model {e.model or 'linear'} cannot work with {flag}; drop one of them"
        yield f"{algorithm} cannot work with {flag}; use --algorithm mix-colme"
    for name in ("sigma", "kind", "quantiles") if weighted else ():
        if getattr(e, name):
            yield f"{flag_for(name)} is for single samples, and cannot work with {weighted[0]}"
    if e.kind and not (replay or e.live):
        yield "--kind needs --data FILE or --live"
    if e.resample and "counter" in by_metric(e.kind).values():
        yield "--kind counter needs the rows in order; drop --resample"
    if isinstance(e.half_life, str) and (e.resample or not (replay or e.live)):
        yield "these samples come in no order of time; give --half-life as a number of samples"


def check_metrics(settings: Settings, streams: Streams | None) -> None:
    """Refuse a --valid, --kind or --half-life that does not fit the samples."""
    asked, dimensions = settings.estimates, settings.dimensions
    for text in by_metric(asked.ranges).values():
        if (ranges := len(parse_ranges(text))) not in (1, dimensions):
            raise InputError(
                f"--valid has {ranges} ranges, and the samples {dimensions} coordinate(s); give "
                "one range, or one for each"
            )
    metrics = sorted({series.metric for series in streams.series}) if streams else []
    for flag, entries in (("--valid", asked.ranges), ("--kind", asked.kind)):
        for name in () if settings.schedule.live else sorted(by_metric(entries).keys() - {""}):
            if name not in metrics:
                cure = did_you_mean(name, metrics) if metrics else " Give --metric-column."
                raise InputError(f"{flag} names the metric {name!r}, which is not there.{cure}")
    if isinstance(asked.half_life, str) and streams and streams.times is None:
        raise InputError(f"--half-life {asked.half_life} needs --time-column, or else a number")


def _population_conflicts(e: Experiment) -> Iterator[str]:
    if e.shares and len(e.shares) != len(e.means):
        yield f"--shares has {len(e.shares)} values and --means {len(e.means)}; give one for each"
    if len({len(mean) for mean in e.means}) > 1:
        yield "--means mixes vectors of different lengths; write them like 0:0,1:2"
    if e.mean_distribution:
        for name in ("means", "shares", "spread", "oracle"):
            if given(e, name):
                yield f"{flag_for(name)} needs classes, and --mean-distribution has none; drop one"
    elif e.change_round and len(e.means) < 2:
        yield "--change-round moves agents to the next class; give --means at least two"


def idle_settings(e: Experiment, filled: Settings, traits: Traits) -> list[str]:
    """These are no errors, so that one experiment file can serve several algorithms."""
    unread = [name for name in ("depth", "alpha", "weighting") if name not in traits.uses]
    unread += ("test",) if not traits.cuts else ()
    unread += ("settle",) if not traits.settle else ()
    unread += ("level",) if not (traits.pools_by_prior or "level" in traits.uses) else ()
    # Even with no links, the degree sets the width of `low` and `high`.
    unread += ("graph", "oracle") if traits.topology == "none" else ()
    reasons = dict.fromkeys(unread, f"with {filled.method.algorithm}")
    for name, idle, reason in (
        ("noise_df", e.noise != "student-t", "without --noise student-t"),
        ("kurtosis", e.width != "fourth-moment", "without --width fourth-moment"),
        ("change_share", e.change_round is None, "without --change-round"),
        ("date_order", e.time_column is None, "without --time-column"),
        ("settle", filled.estimates.settle is None, "without --data"),
        ("warmup", filled.known_sigma is not None, "when sigma is known"),
        ("epsilon", e.live, "with --live, where the truth is unknown"),
    ):
        if idle:
            reasons.setdefault(name, reason)
    return [
        f"{flag_for(name)} has no effect {why}" for name, why in reasons.items() if given(e, name)
    ]


def model_conflicts(e: Experiment, algorithm: str, traits: Traits, replay: bool) -> Iterator[str]:
    if stray := [name for name in e.categories if name not in e.features]:
        yield f"--categories names {stray[0]!r}, which is not among --features"
    if not e.has_model:
        if e.model or traits.takes_rows:
            yield f"the model {e.model or algorithm} needs --features or --cycle to learn from"
        return
    asked = "--features" if e.features else "--cycle"
    if not traits.takes_rows:
        yield f"{algorithm} estimates means, so it cannot work with {asked}; drop --algorithm"
    if e.model and algorithm != REGRESSIONS.get(e.model, e.model):
        yield f"--model {e.model} and --algorithm {algorithm} differ; drop --algorithm"
    if not (replay or e.live):
        yield f"{asked} needs --data FILE or --live"
    for name in ("rewire", "sigma"):
        if getattr(e, name):
            yield f"{flag_for(name)} is for means, and cannot work with {asked}; drop it"
    if len(e.value_column) > 1 or (e.dimensions or 1) > 1:
        yield f"with {asked} a row has one value; give one --value-column, and no --dimensions"
    if e.live and (bare := [name for name, levels in e.categories.items() if not levels]):
        yield f"a live run must be told the categories, as in --categories {bare[0]}=A,B,C"


def filled_model(e: Experiment, algorithm: str, streams: Streams | None) -> dict[str, object]:
    """The model's name, and the categories, so that they mean the same on all nodes."""
    if not e.has_model:
        return {}
    live = {name: tuple(dict.fromkeys((*levels, OTHER))) for name, levels in e.categories.items()}
    model = {behind: name for name, behind in REGRESSIONS.items()}.get(algorithm, algorithm)
    return {"model": model, "categories": streams.categories if streams else live}


def check_model(settings: Settings, streams: Streams | None) -> list[str]:
    """Returns warnings for the user."""
    if not settings.learning.has_model:
        return []
    design, is_regression = Design(settings.learning), settings.learning.model in REGRESSIONS
    terms = [INTERCEPT, *design.terms]
    most = limits.MAX_COEFFICIENTS if is_regression else limits.MAX_LEARNER_TERMS
    if len(terms) > most:
        sizes = ", ".join(
            f"{name} has {len(v)}" for name, v in settings.learning.categories.items()
        )
        raise InputError(
            f"the model has {len(terms):,} coefficients, and the limit is {most:,}; use fewer "
            f"features{f' or categories ({sizes})' if sizes else ''}"
            f"{', or a colme.Learner' if is_regression else ''}"
        )
    if len(set(terms)) < len(terms):
        raise InputError(f"two terms are called {max(terms, key=terms.count)!r}; rename a feature")
    if not streams or not is_regression:
        return []
    if (
        settings.learning.model == "logistic"
        and (odd := ~np.isin(streams.values[:, 0], (0, 1))).any()
    ):
        agent = streams.names[np.searchsorted(streams.offsets, odd.argmax(), "right") - 1]
        raise InputError(
            f"--model logistic needs values of 0 or 1, and {agent} has "
            f"{streams.values[odd.argmax(), 0]:g}"
        )
    assert streams.rows is not None
    columns = zip(settings.learning.features, streams.rows.T, strict=False)
    return [
        f"The feature {name!r} is the same in every row, so nothing is learnt from it."
        for name, column in columns
        if (column == column[0]).all()
    ]
