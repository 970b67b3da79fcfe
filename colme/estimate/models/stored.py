"""The models of a run, as nodes report them and as the results keep them."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from colme.estimate.models.design import INTERCEPT, Design
from colme.estimate.models.fitted import coefficients_of, fit_record, predictions_of, usual_bounds
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.records import RecordType
from colme.protocol.series import Series, series_of
from colme.settings.models import ModelSettings
from colme.system.locking import drafting

MODELS_FILE = "models.npz"
MODELS_FORMAT = 2
MAX_VERDICTS = 32
FIGURES = ("peer", "own_loss", "peer_loss", "excess", "error", "weight", "model_loss")
VERDICT = np.dtype([(name, "<f8") for name in FIGURES])
"""What an agent with a learner made of one neighbour in the last round. No peer is NaN."""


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
