"""A regression's sums of rows, blurred so that they keep its slopes and hide its rows.

Noise on each row would flatten the slopes. So all rows are shifted together along the model, and
made-up rows that follow the model are added, and as many taken off.
"""

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.stage import BLUR, Draw
from colme.protocol.arrays import Floats


class Blur:
    """One release's noise, for some agents. `spread` has the variances of their terms."""

    def __init__(self, count: Floats, spread: Floats, draw: Draw) -> None:
        self._count, terms = count[:, None], spread.shape[1]
        # A row for each column leaves no direction exact. One more is the shift.
        normals = draw(2 * terms + 3, terms + 1)
        self._terms, self._errors = normals[..., :-1] * np.sqrt(spread)[:, None], normals[..., -1]

    def __call__(self, sums: Floats, slopes: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """From sums of v·vᵀ, where v is 1, the terms and the value, to their mean and those
        around that mean. Both are blurred."""
        values = dot(self._terms, slopes[:, None]) + self._errors * np.sqrt(noise)[:, None]
        made_up = np.concatenate((self._terms, values[..., None]), axis=2)
        shift, made_up = made_up[:, 0] * np.sqrt(BLUR) / self._count, made_up[:, 1:]
        weight, count = sums[:, :1, :1], self._count[..., None]
        mean = sums[:, :1, 1:] / weight
        scatter = sums[:, 1:, 1:] - weight * mean.swapaxes(1, 2) @ mean
        more, less = (rows.swapaxes(1, 2) @ rows for rows in np.split(made_up, 2, axis=1))
        size = np.sqrt(np.diagonal(scatter + more + less, axis1=1, axis2=2).clip(1e-300))[:, None]
        scatter += weight / count / made_up.shape[1] * BLUR * (more - less)
        # No rows could have a negative variance in any direction.
        values, vectors = np.linalg.eigh(scatter / size / size.swapaxes(1, 2))
        vectors *= size.swapaxes(1, 2) * np.sqrt(values.clip(0))[:, None]
        blurred = np.zeros_like(sums)
        blurred[:, :1, :1], blurred[:, 1:, 1:] = weight, vectors @ vectors.swapaxes(1, 2)
        return mean[:, 0] + shift, blurred
