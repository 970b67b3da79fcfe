"""A table's streams as the families take them, for the figure that stands in for the truth."""

from collections.abc import Callable, Sequence

import numpy as np

from colme.estimate.families.angles import bearing, on_circle
from colme.estimate.families.kinds import ValidByMetric, increases
from colme.estimate.families.weighing import weighed
from colme.protocol.arrays import Floats, Ints
from colme.protocol.ranges import for_metrics
from colme.protocol.readings import Readings
from colme.protocol.series import metric_codes
from colme.settings.experiment import Settings


def table_means(
    settings: Settings,
    table: Readings,
    metrics: Sequence[str],
    plain_means: Callable[[Floats, Ints], Floats],
) -> Floats:
    """`plain_means` takes a fleet's values and where each stream starts, and screens them."""
    asked, size, dimensions = settings.estimates, len(metrics), settings.dimensions
    kinds = np.array(for_metrics(asked.kind, metrics), str)
    values, weights = table.values.copy(), np.ones(len(table.rows))
    if table.weights is not None:
        values, weights = weighed(values, table.weights)
    counted = (kinds == "counter")[table.rows]
    values[counted] = increases(table.take(counted), np.full((size, dimensions, 3), np.nan))
    kept = ~np.isnan(values).any(axis=1)
    if asked.valid and not asked.privacy:
        entries = asked.valid if isinstance(asked.valid, tuple) else [asked.valid]
        kept &= ValidByMetric(for_metrics(entries, metrics), dimensions).holds(table.rows, values)
    kept &= (kinds != "angle")[table.rows] | (np.abs(values) <= 360).all(axis=1)
    rows, values, weights = table.rows[kept], values[kept], weights[kept, None]

    def averaged(terms: Floats) -> Floats:
        sums = np.zeros((size, dimensions), terms.dtype)
        np.add.at(sums, rows, terms * weights)
        total = np.bincount(rows, weights[:, 0], size)[:, None]
        return np.divide(sums, total, out=sums + np.where(total > 0, 0, np.nan), where=total > 0)

    if table.weights is not None:
        return averaged(values)
    means, codes = np.empty((size, dimensions)), metric_codes(metrics)
    for code in np.unique(codes):
        fleet, theirs = np.flatnonzero(codes == code), codes[rows] == code
        means[fleet] = plain_means(values[theirs], np.searchsorted(rows[theirs], [*fleet, size]))
    if (is_angle := kinds == "angle").any():
        means[is_angle] = bearing(np.angle(averaged(on_circle(values)), deg=True))[is_angle]
    return means
