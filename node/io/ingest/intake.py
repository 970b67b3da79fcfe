"""A node's agents as its inputs and outputs see them."""

from collections.abc import Iterable
from time import time

import numpy as np

from colme.data.moments import Moment, moment_of
from colme.node.core.boundary import NewSamples, Note, SaveSamples
from colme.node.core.view import View
from colme.node.io.driver import Driver
from colme.node.io.ingest.keys import Keys
from colme.node.io.state import State
from colme.protocol.errors import InputError
from colme.protocol.estimate import Estimate, Prediction
from colme.protocol.incoming import Incoming
from colme.protocol.series import Key, Series
from colme.settings.process import NodeOptions
from colme.system.textfile import quoted


class Intake:
    """Samples count at once. What a source notes of them is saved in the same transaction."""

    def __init__(self, driver: Driver, options: NodeOptions, state: State) -> None:
        self.driver = driver
        self.milestones = driver.milestones
        self.name = driver.core.name
        self.is_gateway = options.gateway
        self.hosted = 0 if options.gateway else options.agents
        self.has_state = state.is_lasting
        self.stored = state.get
        self.skipped = 0
        """Lines of input whose value was missing or bad."""
        self._keys = Keys(state)

    @property
    def view(self) -> View:
        return self.driver.core.view

    @property
    def is_open(self) -> bool:
        return not self.milestones.parting.is_set()

    @property
    def dimensions(self) -> int | None:
        return self.view.run.settings.dimensions if self.view.run else None

    @property
    def wants_features(self) -> bool:
        return self.view.wants_features

    def skip_line(self) -> None:
        self.skipped += 1
        self.driver.count_line(is_skipped=True)

    def line_was_good(self) -> None:
        self.driver.count_line(is_skipped=False)

    def named(self, records: Incoming) -> Incoming:
        """A request need not name the only agent, or its only metric."""
        if all(map(all, records.series)):
            return records
        complete = self.view.catalogue.complete
        full = {given: complete(given) for given in set(records.series) if not all(given)}
        return records._replace(series=[*map(full.get, records.series, records.series)])

    def take(self, records: Incoming, key: str | None = None) -> int:
        """A request's samples, all of them or none. Returns how many were new."""
        records, number_of = self.named(records), self.view.catalogue.find
        if not (key and records.size):
            return self.driver.submit(NewSamples(records)).accepted
        owners = [s if self.is_gateway else number_of(s) for s in records.series]
        if self._keys.is_repeat(key, owners, records):
            return 0
        accepted = self.driver.submit(NewSamples(records)).accepted
        self.note(self._keys.remember(key, owners, records))
        return accepted

    def offer(self, records: Incoming) -> dict[int, str]:
        """A stream's samples. Returns why any were refused, by their places."""
        return self.driver.submit(NewSamples(records, partly=True)).refused

    def note(self, parts: dict[str, bytes]) -> None:
        """Have these saved together with the samples taken so far."""
        self.driver.submit(Note(parts))

    def store(self) -> None:
        """Put everything taken on the disk, if the node keeps state."""
        self.driver.submit(SaveSamples())

    def estimates(self, keys: Iterable[Key] | None = None) -> list[Estimate]:
        """Of all, unless some are named. Series that the node does not have are left out."""
        return self.view.estimates(keys)

    def predict(self, questions: Incoming) -> list[Prediction]:
        """For records whose values are ignored. One with no time asks about now."""
        times = np.full(questions.size, np.nan) if questions.times is None else questions.times
        series = [*map(self._asked_about, questions.series)]
        return self.view.predict(series, np.nan_to_num(times, nan=time()), questions.features)

    def _asked_about(self, given: Series) -> Series:
        try:
            return self.view.catalogue.complete(given)
        except InputError:
            if self.is_gateway or not given.agent:
                raise
            return Series(given.agent)


def dated(given: object) -> Moment:
    """The time that a query or a program gives for its readings."""
    try:
        moment = moment_of(given)
    except ValueError as error:
        raise InputError(str(error)) from None
    if moment is None:
        raise InputError(f"{quoted(str(given))} names no one day; write it as 2024-01-31T09:30:00Z")
    return moment
