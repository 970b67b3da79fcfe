"""A run's tables of estimates, links and metrics, as they stand in its database."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from colme.coordinator.experiment.job import Job
from colme.coordinator.store.database import TOTALS, Database
from colme.coordinator.store.snapshot import link_keys, read_snapshot, rows_of
from colme.protocol.arrays import Array, Floats, distinct, find, pairs_from
from colme.protocol.estimate import time_text
from colme.results.outcome import Table


def live_metrics(job: Job, database: Database) -> Table:
    """A row for each change in the fleet, after those that colme 0.1 stored for each round."""
    earlier, (times, totals) = database.totals(), database.timeline()
    texts = np.array([""] * len(earlier) + [*map(time_text, times.round(3).tolist())], object)
    return metrics_table(job, np.vstack((earlier, totals))) | {"time": texts}


def metrics_table(job: Job, totals: Floats) -> Table:
    """What cannot be known is NaN: errors without the truth, and wrong links without classes."""
    sums = dict(zip(TOTALS, totals.T, strict=True))
    agents = sums["agents"]
    # A table has a true mean for each agent, but no true model.
    has_truth = job.population or (job.streams and not job.settings.learning.has_model)
    scored = np.where(agents > 0, agents, np.nan) * (1 if has_truth else np.nan)
    has_classes = 1 if job.population else np.nan
    return {
        "round": sums["round"].astype(np.int64),
        "agents": agents.astype(np.int64),
        "wrong_estimates": sums["wrong"] / scored,
        "wrong_estimates_local": sums["wrong_local"] / scored,
        "mse": sums["squared_error"] / scored,
        "mse_local": sums["squared_error_local"] / scored,
        "wrong_links": has_classes * sums["wrong_links"] / np.maximum(sums["first_wrong_links"], 1),
        # Each end counts a link.
        "lost_links": has_classes * np.ceil(sums["lost_links"] / 2),
        "live_links": np.ceil(sums["live_links"] / 2).astype(np.int64),
    }


def agent_tables(job: Job, database: Database) -> tuple[Table, Table]:
    """Each agent's last known estimate, and the links that were there at first or are now."""
    snapshot, settings = read_snapshot(database), job.settings
    if not snapshot.present.any():
        # With everybody gone, the last picture says more than none.
        snapshot = replace(snapshot, present=~snapshot.present)
    names = np.array(snapshot.names, object)
    agents, metrics = (np.array([*map(itemgetter(n), snapshot.series)], object) for n in (0, 1))
    truth = job.truth(snapshot.ids, changed=False)
    if settings.stream.change_round:
        changed = snapshot.rounds[:, None] >= settings.stream.change_round
        truth = np.where(changed, job.truth(snapshot.ids, changed=True), truth)

    def columns(name: str, values: Array) -> Table:
        if values.ndim == 1 or values.shape[1] == 1:
            return {name: values.ravel().copy()}
        return {f"{name}_{label}": values[:, axis] for axis, label in enumerate(job.coordinates)}

    estimates = {
        "agent": agents,
        **({"metric": metrics} if any(metrics) else {}),
        "samples": np.nan_to_num(snapshot.samples).astype(np.int64),
        **columns("local_mean", snapshot.local_means),
        **columns("estimate", snapshot.estimates),
        **columns("low", snapshot.local_means - snapshot.half_widths),
        **columns("high", snapshot.local_means + snapshot.half_widths),
        "live_links": snapshot.live_degrees,
        **columns("true_mean", truth),
        "group": snapshot.groups,
    }
    further = dict(snapshot.columns)
    if settings.fault_plan.lies:
        further["liar"] = settings.fault_plan.liars(snapshot.ids).astype(np.int64)
    for name, values in further.items():
        estimates |= {k: v for k, v in columns(name, values).items() if k not in estimates}
    stored = database.facts.first_edges
    first_edges = pairs_from((database.facts.edges or b"") if stored is None else stored)
    first, live = distinct(link_keys(rows_of(snapshot.ids, first_edges))), link_keys(snapshot.live)
    either = distinct(first, live)
    return estimates, {
        "a": names[either >> 32],
        "b": names[either & 0xFFFFFFFF],
        "initial": (find(first, either) >= 0).astype(np.int64),
        "live": (find(live, either) >= 0).astype(np.int64),
    }
