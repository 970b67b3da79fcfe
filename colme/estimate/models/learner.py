"""A user's own model, and its arrays as the one row of numbers that travels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from colme.protocol import limits
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import ColmeError, InputError

MAX_PARAMETER = 1e30


class Learner(ABC):
    """The base class of a model of your own, whose parameters agents average with their like.

    One instance serves many agents in turn, so its arrays must be all that it remembers. All agents
    must start alike, so draw any first values from `seed` alone.

    `x` has a row for each sample and a column for each of the `terms`, in your units. `y` has the
    values.
    """

    def __init__(self, terms: int, seed: int) -> None:
        self.terms, self.seed = terms, seed

    @abstractmethod
    def get_arrays(self) -> Sequence[Array]:
        """The parameters, always in the same order and shapes."""

    @abstractmethod
    def set_arrays(self, arrays: Sequence[Array]) -> None:
        """Take these parameters, which are in the order and shapes of `get_arrays`."""

    @abstractmethod
    def train(self, x: Floats, y: Floats) -> None:
        """Improve the parameters a little, as by one epoch. It is called in every round."""

    @abstractmethod
    def loss(self, x: Floats, y: Floats) -> ArrayLike:
        """A loss for each row; lower is better."""

    def predict(self, x: Floats) -> ArrayLike:
        """A number for each row. Only predictions need it."""
        raise InputError(f"{type(self).__name__} has no method predict; give it one")


class Flat:
    """A learner that is used through rows of float32, with every answer checked."""

    def __init__(self, kind: type[Learner], terms: int, seed: int) -> None:
        self._learner, self._name = kind(terms, seed), kind.__name__
        arrays = [np.asarray(array) for array in self._learner.get_arrays()]
        self._forms = [(array.shape, array.dtype) for array in arrays]
        self.size = sum(array.size for array in arrays)
        if any(array.dtype.kind != "f" for array in arrays):
            raise InputError(f"{self._name}.get_arrays must give a list of arrays of floats")
        if not 0 < self.size <= limits.MAX_PARAMETERS:
            raise InputError(
                f"{self._name} has {self.size:,} parameters; it needs from 1 to "
                f"{limits.MAX_PARAMETERS:,}"
            )
        self._ends = np.cumsum([array.size for array in arrays])[:-1]
        self.first = self._read()

    def holding(self, parameters: Array) -> Learner:
        parts = zip(np.split(parameters, self._ends), self._forms, strict=True)
        self._learner.set_arrays(
            [part.reshape(shape).astype(kind) for part, (shape, kind) in parts]
        )
        return self._learner

    def _read(self) -> Array:
        arrays = [np.asarray(array) for array in self._learner.get_arrays()]
        if [array.shape for array in arrays] != [shape for shape, _ in self._forms]:
            raise ColmeError(f"the arrays of {self._name} have changed their shapes")
        parameters = np.concatenate([array.ravel() for array in arrays])
        if not (np.abs(parameters) < MAX_PARAMETER).all():
            raise ColmeError(f"the training of {self._name} has diverged; take smaller steps")
        return parameters.astype(np.float32)

    def trained(self, parameters: Array, rows: Floats) -> Array:
        """`rows` have the value and then the terms."""
        if not len(rows):
            return parameters
        self.holding(parameters).train(rows[:, 1:].copy(), rows[:, 0].copy())
        return self._read()

    def losses(self, parameters: Array, rows: Floats) -> Floats:
        with np.errstate(all="ignore"):  # A neighbour's parameters may be anything.
            given = self.holding(parameters).loss(rows[:, 1:].copy(), rows[:, 0].copy())
        losses = self._each("loss", given, len(rows))
        return np.maximum(np.fmin(losses, MAX_PARAMETER), -MAX_PARAMETER)

    def _each(self, method: str, given: ArrayLike, rows: int) -> Floats:
        if (numbers := np.asarray(given, np.float64)).shape != (rows,):
            raise InputError(
                f"{self._name}.{method} must give a number for each of the {rows} rows, and not "
                f"an array of shape {numbers.shape}"
            )
        return numbers

    def predictions(
        self, parameters: Array, agents: Ints, terms: Floats, metrics: Ints | None = None
    ) -> dict[str, Floats]:
        """`parameters` has each agent's pooled row and its own.

        The stranger −1 − k gets the most central of those that have the metric of agent k.
        """
        if parameters.shape[2] != self.size:
            raise InputError(f"{self._name} has other arrays than it had in the run")
        pooled, local, unknown = np.full((3, len(agents)), np.nan)
        known = np.flatnonzero(np.isfinite(parameters[:, 0, 0]))
        whole = np.isfinite(terms).all(axis=1)
        for agent in np.unique(agents[whole]):
            rows = whole & (agents == agent)
            if agent in known:
                models = list(parameters[agent])
            else:
                like = max(agent, -1 - agent)
                alike = known if metrics is None else known[metrics[known] == metrics[like]]
                gaps = parameters[alike, 0] - parameters[alike, 0].mean(axis=0)
                central = np.argsort(np.linalg.norm(gaps, axis=1), kind="stable")[:1]
                models = list(parameters[alike[central], 0])
            for column, model in zip((pooled, local), models, strict=False):
                given = self.holding(model).predict(terms[rows])
                column[rows] = self._each("predict", given, int(rows.sum()))
        return {
            "prediction": pooled,
            "prediction_low": unknown,
            "prediction_high": unknown.copy(),
            "prediction_local": local,
        }
