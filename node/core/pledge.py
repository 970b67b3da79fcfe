"""The privacy that a node keeps to, whatever a coordinator says."""

import logging
from collections.abc import Mapping

from colme.estimate.registry import find_algorithm
from colme.estimate.release.exact import what_peers_learn
from colme.node.core.boundary import NodeSetup
from colme.node.core.checkpoint import StoredPromise
from colme.protocol.control import Assignment, Promise
from colme.protocol.errors import InputError
from colme.settings.experiment import Settings
from colme.settings.privacy import REREADING, promise_conflicts, promise_in, strictest

log = logging.getLogger(__name__)

PART = "privacy"


class Pledge:
    """A promise binds from the first sample that is taken under it, and is saved with that."""

    def __init__(self, setup: NodeSetup, stored: Mapping[str, bytes]) -> None:
        self._setup = setup
        self._kept = StoredPromise.unpack(stored[PART]).as_a(Promise) if PART in stored else None
        self.held = strictest(self._kept, setup.promise)
        """What the node brings to any run."""
        self.current = self.held
        _tell_of_difference(self.held, setup.promise, "the node's flags ask for")

    def enter(self, assignment: Assignment) -> Promise | None:
        """The promise in this run. Raises InputError if it could not be kept there."""
        settings = Settings.from_wire(assignment.settings)
        kind = find_algorithm(settings.method.algorithm)
        if promise := promise_in(settings, self.held):
            for problem in promise_conflicts(self.held, settings, kind.traits):
                raise InputError(problem)
            if settings.schedule.live and not self._setup.folder:
                self._check_forgetful()
        elif warning := what_peers_learn(settings, kind):
            log.warning("%s", warning)  # The node's owner may never see the coordinator's log.
        _tell_of_difference(promise, promise_in(settings, None), "the run has")
        # An experiment's samples are not the node's own.
        self.current = promise if settings.schedule.live else None
        return promise

    def _check_forgetful(self) -> None:
        if self._setup.rereads:
            raise InputError(REREADING)
        log.warning("with no --state, this node forgets its privacy's epsilon and range on exit")

    def bind(self) -> dict[str, bytes]:
        """The node has samples. Returns the part to save with them, if it is new."""
        if self.current is None or self.current is self._kept:
            return {}
        self.held = self._kept = self.current
        return {PART: StoredPromise.pack(self._kept)}


def _tell_of_difference(promise: Promise | None, asked: Promise | None, whose: str) -> None:
    if not (promise and asked):
        return
    if promise.epsilon < asked.epsilon:
        log.info("keeping --privacy %g, though %s %g", promise.epsilon, whose, asked.epsilon)
    if asked.valid not in (None, promise.valid):
        log.warning("keeping --valid %s, though %s %s", promise.valid, whose, asked.valid)
