"""Finished models as nodes report them and results keep them: coefficients and predictions."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Self

import numpy as np

from colme.estimate.algebra import dot, logistic, over, symmetric, times
from colme.estimate.models.design import INTERCEPT, Design
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.records import RecordType
from colme.protocol.series import Series, series_of
from colme.settings.models import ModelSettings
from colme.system.drafting import drafting

BLOCK_VALUES = 2**21
MODELS_FILE = "models.npz"
MODELS_FORMAT = 2
MAX_VERDICTS = 32
FIGURES = ("peer", "own_loss", "peer_loss", "excess", "error", "weight", "model_loss")
VERDICT = np.dtype([(name, "<f8") for name in FIGURES])
"""What an agent with a learner made of one neighbour in the last round. No peer is NaN."""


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


def record_of(name: str, settings: ModelSettings, size: int) -> RecordType | None:
    """A node reports one such record of `size` bytes for each series.

    For `fleet` it is one for each metric, whose `agent` is any of its rows of that metric.
    """
    if name in ("fits", "fleet"):
        return fit_record(1 + len(Design(settings).terms))
    if name == "bounds":
        return np.dtype(("<f8", (3,)))
    if name == "verdicts":
        return np.dtype((VERDICT, (MAX_VERDICTS,)))
    return np.dtype(("<f4", (2, size // 8))) if name == "parameters" and size >= 8 else None


@dataclass(frozen=True, repr=False)
class Models:
    """Arrays have a row for each series, with NaN where its node never reported."""

    settings: ModelSettings
    series: list[Series]
    arrays: Mapping[str, Array]
    """`parameters` for a learner. A regression has `fits`, `bounds`, and a `fleet` a metric."""

    @cached_property
    def design(self) -> Design:
        return Design(self.settings)

    @property
    def is_logistic(self) -> bool:
        return self.settings.model == "logistic"

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT, *self.design.terms]

    @cached_property
    def rows_of(self) -> dict[str, list[int]]:
        """For each metric. They stand in the order of `fleet`."""
        rows: dict[str, list[int]] = {}
        for row, series in enumerate(self.series):
            rows.setdefault(series.metric, []).append(row)
        return rows

    def of(self, metric: str) -> Self:
        rows, place = self.rows_of[metric], [[*self.rows_of].index(metric)]
        arrays = {n: array[place if n == "fleet" else rows] for n, array in self.arrays.items()}
        return type(self)(self.settings, [self.series[row] for row in rows], arrays)

    def coefficients(self, level: float) -> dict[str, Array]:
        """The table of coefficients.csv."""
        columns = coefficients_of(self.arrays["fits"], level, is_logistic=self.is_logistic)
        agents, metrics = np.array(self.series, object).reshape(-1, 2).repeat(len(self.terms), 0).T
        return {
            "agent": agents,
            **({"metric": metrics} if any(self.rows_of) else {}),
            "term": np.tile(np.array(self.terms, object), len(self.series)),
        } | {name: values.ravel() for name, values in columns.items()}

    def predict(self, agents: Ints, terms: Floats, level: float) -> dict[str, Floats]:
        """By the regressions at these places, among those of one metric; -1 is a stranger."""
        fits = np.concatenate((self.arrays["fits"], self.arrays["fleet"]))
        whose = np.where(np.isnan(fits["pooled"][agents, 0]), -1, agents)
        bounds = self.arrays.get("bounds", np.full((len(self.series), 3), np.nan))
        bounds = np.vstack((bounds, usual_bounds(bounds)))
        return predictions_of(fits, bounds, whose, terms, level, is_logistic=self.is_logistic)

    def write(self, folder: Path) -> None:
        agents, metrics = np.array(self.series, str).reshape(-1, 2).T
        head = {"format": np.array(MODELS_FORMAT), "agents": agents, "metrics": metrics}
        with drafting(folder / MODELS_FILE) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **head, **self.arrays)

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, object]) -> Self | None:
        """`settings` are those of the run's summary."""
        if not (path := folder / MODELS_FILE).exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as stored:
                arrays = dict(stored)
            found, agents = int(arrays.pop("format")), arrays.pop("agents").tolist()
            metrics = arrays.pop("metrics").tolist() if found == MODELS_FORMAT else []
            own = ModelSettings.model_validate({k: settings[k] for k in ModelSettings.model_fields})
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged, or not as colme wrote it: {error}") from None
        if found > MODELS_FORMAT:
            raise InputError(f"{path} is of format {found}, from a newer colme")
        return cls(own, series_of(agents, metrics), arrays)
