"""Agents' finished regressions: their coefficients in the user's units, and their predictions."""

from functools import cache
from statistics import NormalDist

import numpy as np

from colme.estimate.algebra import dot, logistic, over, symmetric, times
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.records import RecordType

BLOCK_VALUES = 2**21


@cache
def fit_record(width: int) -> RecordType:
    """One agent's model with `width` coefficients, in standard units.

    `centre` and `scale` are those of the terms and then of the value. A scale of 0 marks a
    constant. The coefficients are the intercept and then the terms'.
    """
    vectors = [(name, "<f8", (width,)) for name in ("centre", "scale", "pooled", "local")]
    numbers = [(name, "<f8") for name in ("agent", "noise", "freedom", "witnesses")]
    return np.dtype([*vectors, ("covariance", "<f8", (width * (width + 1) // 2,)), *numbers])


def standardised(terms: Floats, centre: Floats, scale: Floats) -> Floats:
    """With a 1 in front for the intercept."""
    scaled = (terms - centre[..., :-1]) * over(1.0, scale[..., :-1])
    return np.concatenate((np.ones((*scaled.shape[:-1], 1)), scaled), axis=-1)


def coefficients_of(fits: Array, level: float, *, is_logistic: bool) -> dict[str, Floats]:
    """The columns of coefficients.csv, each of shape (agents, coefficients)."""
    centre, scale = fits["centre"], fits["scale"]
    slope = over(scale[:, -1:], scale[:, :-1])
    # The intercept is the model's value where every term is 0.
    zero = standardised(np.zeros_like(slope), centre, scale) * scale[:, -1:]

    def in_units(standard: Floats) -> Floats:
        intercept = centre[:, -1] + dot(zero, standard)
        return np.concatenate((intercept[:, None], slope * standard[:, 1:]), axis=1)

    covariance = symmetric(fits["covariance"])
    variance = np.diagonal(covariance, axis1=1, axis2=2).copy()
    variance[:, 1:] *= np.where(slope > 0, slope**2, np.nan)
    variance[:, 0] = np.where(scale[:, -1] > 0, dot(zero, times(covariance, zero)), np.nan)
    reach = _quantile(fits, level, is_logistic)[:, None] * np.sqrt(np.maximum(variance, 0))
    estimate = in_units(fits["pooled"])
    return {
        "estimate": estimate,
        "pooled_low": estimate - reach,
        "pooled_high": estimate + reach,
        "local": in_units(fits["local"]),
    }


def usual_bounds(bounds: Floats) -> Floats:
    """A stranger's are those of most agents. NaN is an agent that has none."""
    known = np.sort(bounds[~np.isnan(bounds[:, 0])], axis=0)
    return known[len(known) // 2] if len(known) else np.full(3, np.nan)


def predictions_of(
    fits: Array, bounds: Floats, whose: Ints, terms: Floats, level: float, *, is_logistic: bool
) -> dict[str, Floats]:
    """For each row of `terms`, by the fit that `whose` names, and within its `bounds`."""
    block = max(1, BLOCK_VALUES // fits["pooled"].shape[1] ** 2)
    parts = [
        _predict(fits[whose[at : at + block]], terms[at : at + block], level, is_logistic)
        for at in range(0, max(len(whose), 1), block)
    ]
    names = ("prediction", "prediction_low", "prediction_high", "prediction_local")
    values, (least, low, high) = np.concatenate(parts, axis=1), bounds[whose].T
    if not is_logistic:
        floors = np.stack((least, low, least, low))
        values = np.where(values < floors, floors, np.where(values > high, high, values))
    return dict(zip(names, values, strict=True))


def _predict(fits: Array, terms: Floats, level: float, is_logistic: bool) -> Floats:
    centre, scale, covariance = fits["centre"], fits["scale"], symmetric(fits["covariance"])
    x = standardised(terms, centre, scale)
    # A missing cell is taken at the fleet's mean, and adds what its term usually adds.
    missing = np.isnan(x)
    x[missing] = 0
    squares = fits["pooled"] ** 2 + np.diagonal(covariance, axis1=1, axis2=2)
    variance = np.maximum(dot(x, times(covariance, x)) + dot(squares, 1.0 * missing), 0)
    mean, local = dot(x, fits["pooled"]), dot(x, fits["local"])
    quantile = _quantile(fits, level, is_logistic)
    if is_logistic:
        reach = quantile * np.sqrt(variance)
        return logistic(np.stack((moderated(mean, variance), mean - reach, mean + reach, local)))
    reach = np.where(scale[:, -1] > 0, quantile * np.sqrt(variance + fits["noise"]), np.nan)
    values: Floats = np.stack((mean, mean - reach, mean + reach, local)) * scale[:, -1]
    values += centre[:, -1]
    return values


def moderated(logit: Floats, variance: Floats) -> Floats:
    """MacKay's approximation of the logit of the mean probability."""
    nearer: Floats = logit / np.sqrt(1 + np.pi / 8 * variance)
    return nearer


def _quantile(fits: Array, level: float, is_logistic: bool) -> Floats:
    if is_logistic:
        return np.full(len(fits), NormalDist().inv_cdf((1 + level) / 2))
    return student_quantile(level, np.nan_to_num(fits["freedom"]))
