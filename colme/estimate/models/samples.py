"""The runtime's samples and scores, for agents whose samples are rows."""

import numpy as np

from colme.estimate.models.base import Model
from colme.estimate.samples import Samples
from colme.estimate.scores import Scores
from colme.protocol.arrays import Bools, Floats, Ints


class RowSamples(Samples):
    """The model takes whole rows and watches for drift. The values' mean is kept as ever."""

    def __init__(self, model: Model) -> None:
        settings, hosted = model.setup.settings, len(model.setup.ids)
        super().__init__(settings.model_copy(update={"drift": False}), hosted)
        self._model = model

    @property
    def set_aside(self) -> Floats | None:
        return self._refused.copy()

    def _is_fit(self, rows: Floats) -> Bools:
        whole = np.asarray(np.isfinite(rows).all(axis=1))
        return whole & self.valid.holds(rows[:, :1]) if self.valid else whole

    def add(self, values: Floats, agents: Ints | None = None) -> None:
        agents, fit = self._everyone if agents is None else agents, self._is_fit(values)
        self._refused[agents[~fit]] += 1
        if fit.any():
            rows, agents = values[fit], agents[fit]
            if (drifted := self._model.learn(agents, rows)).any():
                self._start_again(agents[drifted], drifted=True)
            super().add(rows[:, :1], agents)

    def add_batch(self, agent: int, values: Floats) -> None:
        rows = values[self._is_fit(values)]
        self._refused[agent] += len(values) - len(rows)
        if (since := self._model.learn_batch(agent, rows)) is not None:
            self._start_again(agent, drifted=True)
        super().add_batch(agent, rows[since:, :1])

    def forget(self, agents: Bools) -> None:
        super().forget(agents)
        self._model.drop(np.flatnonzero(agents))
        self._model.state["scores"][agents] = 0


class RowScores(Scores):
    """The model scores each row before it learns from it."""

    def __init__(self, model: Model) -> None:
        super().__init__(len(model.setup.ids), 1)
        self._model = model

    def note(self, count: Floats, mean: Floats, estimate: Floats) -> None:
        pass

    def totals(self) -> Floats:
        return self._model.state["scores"].T
