"""What the agents have learnt, put side by side. The coordinator fits nothing."""

import numpy as np

from colme.coordinator.store.database import Database
from colme.estimate.models.stored import Models, record_of
from colme.protocol.arrays import Array
from colme.protocol.series import metric_codes
from colme.results.gain import Gain
from colme.results.savings import gain_of
from colme.settings import Settings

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


def read_models(settings: Settings, database: Database) -> Models | None:
    placements = sorted(
        (p for p in database.placements() if len(p.agents)), key=lambda p: p.agents[0]
    )
    if not (settings.has_model and placements):
        return None
    ids = np.sort(np.concatenate([placement.agents for placement in placements]))
    names, arrays = np.empty(len(ids), object), dict[str, Array]()
    strangers = []
    for placement in placements:
        rows = np.searchsorted(ids, placement.agents)
        names[rows] = [series.label for series in placement.series]
        snapshot = database.snapshot(placement.node)
        for name, data in database.models(placement.node).items():
            kind = record_of(name, settings, len(data) // len(rows))
            assert kind is not None and snapshot is not None
            if name == "fleet":
                strangers.append((snapshot.round, np.frombuffer(data, kind)))
            elif name != "verdicts":
                if name not in arrays:
                    arrays[name] = np.full((len(ids), *kind.shape), np.nan, kind.base)
                if arrays[name].shape[1:] == kind.shape:
                    arrays[name][rows] = np.frombuffer(data, kind)
    if strangers:
        # Each agent knows the fleet's model. A node that has gone knows an old one.
        recent = max(reached for reached, _ in strangers) - settings.live * RECENT_ROUNDS
        fits = np.concatenate([fit for reached, fit in strangers if reached >= recent])
        arrays["fleet"] = fits[[np.lexsort((fits["agent"], -fits["witnesses"]))[0]]]
    return Models(settings, names.tolist(), arrays) if arrays else None
