"""What the agents have learnt, put side by side. The coordinator fits nothing."""

import numpy as np

from colme.coordinator.store.database import Database
from colme.estimate.models.fitted import Models, record_of
from colme.protocol.arrays import FLOAT, Array, Floats, rows_by_value
from colme.protocol.estimate import cell_of
from colme.protocol.series import metric_codes
from colme.results.gain import Fleet, Gain
from colme.results.savings import gain_of
from colme.settings.experiment import Settings

RECENT_ROUNDS = 10


def fleet_gain(database: Database) -> Gain:
    """Each metric counts by its number of series, and not by the size of its unit."""
    scores = database.scores()
    saved, alone = scores["saved"], scores["alone"]
    if metrics := database.score_metrics():
        codes, scored = metric_codes(metrics), alone > 0
        totals = np.bincount(codes, np.where(scored, alone, 0))
        usual = np.where(totals > 0, totals / np.maximum(np.bincount(codes, scored), 1), np.nan)
        saved, alone = saved / usual[codes], alone / usual[codes]
    return gain_of(saved, alone)


def metric_gains(database: Database) -> dict[str, Gain]:
    scores, rows_of = database.scores(), dict[str, list[int]]()
    for row, metric in enumerate(database.score_metrics()):
        rows_of.setdefault(metric, []).append(row)
    return {m: gain_of(scores["saved"][rows], scores["alone"][rows]) for m, rows in rows_of.items()}


def read_fleet(database: Database) -> Fleet | dict[str, Fleet] | None:
    """The median of what the agents have learnt, so that a few which lag or lie do not count."""
    names, dimensions = (
        [*map("fleet_{}".format, Fleet.model_fields)],
        database.facts.settings["dimensions"],
    )
    if not (given := database.columns_named(names)):
        return None
    metrics, parts = list[str](), [np.zeros((0, len(names), dimensions))]
    # Once all have departed, their last word stays, as their estimates do.
    for placement in map(database.placement, given.keys() & database.linked_nodes() or given):
        metrics += placement.metrics or [""] * len(placement.agents)
        parts.append(np.full((len(placement.agents), len(names), dimensions), np.nan))
        for name, data in given[placement.node].items():
            parts[-1][:, names.index(name)] = np.frombuffer(data, FLOAT).reshape(len(parts[-1]), -1)
    figures, codes, fleets = np.concatenate(parts), dict[str, int](), {}
    rows_of = rows_by_value(metric_codes(metrics, codes))
    for metric in sorted(set(metrics)):
        fleet = dict(
            zip(
                Fleet.model_fields,
                map(cell_of, _median(figures[rows_of[codes[metric]]])),
                strict=True,
            )
        )
        if fleet["mean"] is not None:
            fleets[metric] = Fleet(**fleet)
    return (fleets or None) if any(metrics) else fleets.get("")


def _median(rows: Floats) -> Floats:
    """Of what is known. np.nanmedian warns where nothing is."""
    known, ordered = (~np.isnan(rows)).sum(axis=0), np.sort(rows, axis=0)
    middle: Floats = np.take_along_axis(
        ordered, np.stack(((known - 1) // 2, known // 2)), axis=0
    ).mean(axis=0)
    return middle


def read_models(settings: Settings, database: Database) -> Models | None:
    placements = sorted(
        (p for p in database.placements() if len(p.agents)), key=lambda p: p.agents[0]
    )
    if not (settings.learning.has_model and placements):
        return None
    ids = np.sort(np.concatenate([placement.agents for placement in placements]))
    named = {i: s for p in placements for i, s in zip(p.agents.tolist(), p.series, strict=True)}
    series, arrays = [named[i] for i in ids.tolist()], dict[str, Array]()
    strangers: dict[str, list[tuple[int, np.void]]] = {each.metric: [] for each in series}
    for placement in placements:
        rows = np.searchsorted(ids, placement.agents)
        snapshot = database.snapshot(placement.node)
        for name, data in database.models(placement.node).items():
            kind = record_of(name, settings.learning, len(data) // len(rows))
            assert kind is not None and snapshot is not None
            if name == "fleet":
                for fit in np.frombuffer(data, kind):
                    # With several metrics, one that is not numbered yet could be of any of them.
                    if whose := named.get(fit["agent"], series[0] if len(strangers) == 1 else None):
                        strangers[whose.metric].append((snapshot.round, fit))
            elif name != "verdicts":
                if name not in arrays:
                    arrays[name] = np.full((len(ids), *kind.shape), np.nan, kind.base)
                if arrays[name].shape[1:] == kind.shape:
                    arrays[name][rows] = np.frombuffer(data, kind)
    if "fits" in arrays:
        arrays["fleet"] = np.full(len(strangers), np.nan, arrays["fits"].dtype)
        for place, offered in enumerate(strangers.values()):
            # Each agent knows the fleet's model. A node that has gone knows an old one.
            recent = (
                max((r for r, _ in offered), default=0) - settings.schedule.live * RECENT_ROUNDS
            )
            if fits := [fit for reached, fit in offered if reached >= recent]:
                arrays["fleet"][place] = min(fits, key=lambda f: (-f["witnesses"], f["agent"]))
    return Models(settings.learning, series, arrays) if arrays else None
