"""How a node speaks for the regressions of all its series."""

from typing import cast

import numpy as np

from colme.estimate.algebra import over
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.gossip.post import Links, Post, Turn
from colme.estimate.models import message
from colme.estimate.models.regression import Regression
from colme.estimate.speakers import Rows, Seated, Speaker
from colme.protocol.arrays import Array, Floats, Ints


class RegressionSpeaker(Speaker):
    """A series' term is a Newton step, so the node's is that of all its series' messages."""

    pace = message.PACE

    def __init__(self, model: Regression, size: int) -> None:
        self._model, self._fields = model, model.fields()
        self._own, self._then = self._blank(size), self._blank(size)
        self._known = np.zeros(size)
        """How many series have released rows."""

    def _blank(self, size: int) -> dict[str, Floats]:
        return {field.name: np.zeros((size, field.width)) for field in self._fields}

    def hear(self, post: Post) -> Ints:
        heard, links = self._blank(len(post.count)), post.messages
        census, fleet = heard["census"], heard["fleet"]
        suspects = self._model.message.combine(cast(Inbox, links), census, fleet, post.standing)
        weights = (post.standing.weight * post.standing.credit)[:, None]
        heard["beyond"] = over(
            links.total(links.received("beyond") * weights), links.total(weights)
        )
        known, census[:, 1] = census[:, 0], post.age
        guess = np.maximum(post.mass * (post.peers + 1), self._model.setup.settings.method.agents)
        audience = post.audience(guess, np.full(len(known), self.pace.least))
        self.witnesses = np.maximum(audience.witnesses * np.where(known > 0, known, 1), 1)
        self._heard = heard
        return suspects

    def moved(self) -> Floats:
        own = {name: rows[: len(self._known)] for name, rows in self._heard.items()}
        return self._gap(own, self._then)

    def seat(self, rows: Ints, metrics: Ints, released: Summary) -> Seated:
        """A fit is one piece, so these are all the series, in their own order."""
        self._model.state.update({name: heard[metrics] for name, heard in self._heard.items()})
        return Seated(self._model, self._model.follow(released, self.witnesses[metrics]))

    def clear(self, metrics: Ints) -> None:
        self._then = {name: rows[: len(self._known)] for name, rows in self._heard.items()}

    def add(self, seated: Seated, metrics: Ints, released: Summary) -> None:
        size, sent = len(self._known), self._model.speak(released, seated.heard)
        rows = np.flatnonzero(released.count > 0)
        rows = rows[np.argsort(metrics[rows], kind="stable")]
        links = Links(size, metrics[rows], {name: values[rows] for name, values in sent.items()})
        mean = self._blank(size)
        self._model.message.combine(cast(Inbox, links), mean["census"], mean["fleet"])
        mean["beyond"] = over(links.total(links.received("beyond")), links.degree[:, None])
        # Each of those messages had this share of own rows.
        then = message.Scale.of(self._then["census"])
        leak = self.pace.leak_of(then.age)
        share = (leak / ((1 - leak) * then.known + leak))[:, None]
        self._own = {name: old + (mean[name] - old) / share for name, old in self._then.items()}
        self._known = links.degree

    def speak(self, count: Floats, turn: Turn) -> Rows:
        size, sent = len(self._known), {name: rows.copy() for name, rows in self._heard.items()}
        own = turn.share[:size] * over(self._known, count[:size])
        known = (1 - turn.share) * sent["census"][:, 0]
        known[:size] += own
        for name, rows in sent.items():
            rows[:size] += over(own, known[:size])[:, None] * (self._own[name] - rows[:size])
        sent["census"][:, 0], sent["census"][:, 1] = known, turn.age
        return {f.name: message.within_bounds(f, sent[f.name]) for f in self._fields}

    def gap(self, new: Array, old: Array) -> Floats:
        return self._gap(cast(Rows, new), cast(Rows, old))

    def _gap(self, new: Rows, old: Rows) -> Floats:
        gap = self._model.message.gap(new["census"], new["fleet"], old["census"], old["fleet"])
        gap = np.maximum(gap, np.abs(new["beyond"] - old["beyond"]).max(axis=1))
        return np.asarray(gap * np.sqrt(self.witnesses[: len(gap)]))
