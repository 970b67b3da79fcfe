"""Arithmetic on stacks of numbers, vectors and matrices. No row's result depends on another."""

from functools import cache

import numpy as np

from colme.protocol.arrays import Floats, Ints

# Stands in for a variance of 0. Its square, and any lawful number over it, are still floats.
TINY = 1e-150


def times(matrix: Floats, vector: Floats) -> Floats:
    product: Floats = (matrix @ vector[..., None])[..., 0]
    return product


def dot(first: Floats, second: Floats) -> Floats:
    product: Floats = np.einsum("...i,...i->...", first, second)
    return product


def product_trace(first: Floats, second: Floats) -> Floats:
    """Of two stacks of matrices, of which one is symmetric."""
    return dot(first.reshape(len(first), -1), second.reshape(len(second), -1))


def added(terms: Floats) -> Floats:
    """The sum over the first axis. NumPy's own changes its order where there is one row."""
    total: Floats = terms[0] + terms[1] if len(terms) > 1 else terms[0].copy()
    for term in terms[2:]:
        total += term
    return total


def logistic(logit: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(np.minimum(-logit, 700)))
    return chance


def over(top: Floats | float, bottom: Floats) -> Floats:
    """0 where `bottom` is not above 0."""
    ratio: Floats = np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0.0)
    return ratio


def per(top: Floats, bottom: Floats) -> Floats:
    """Where `bottom` is a variance or a weight, for which TINY stands in at 0."""
    return top / np.maximum(bottom, TINY)


@cache
def _places(size: int) -> tuple[Ints, Ints]:
    rows, columns = np.triu_indices(size)
    places = np.zeros((size, size), np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places


def upper(matrices: Floats) -> Floats:
    """The upper triangles of symmetric matrices, as rows."""
    size = matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], size**2).take(_places(size)[0], axis=-1)


def symmetric(triangles: Floats) -> Floats:
    return triangles.take(_places(int((2 * triangles.shape[-1]) ** 0.5))[1], axis=-1)
