"""What a node saves and when, and how it takes up what an earlier process saved."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from colme.node.core.boundary import NodeSetup, Save
from colme.node.core.checkpoint import (
    CHECKPOINT,
    Checkpoint,
    Shelf,
    StoredNetwork,
    StoredPlace,
    damaged,
)
from colme.node.core.engine import Engine
from colme.node.core.intake import Intake
from colme.node.core.pledge import Pledge
from colme.node.core.series.carrying import OWN
from colme.node.core.tracking.tracking import PARTS
from colme.protocol.arrays import ids_from
from colme.protocol.control import Assignment, Network
from colme.protocol.errors import InputError

log = logging.getLogger(__name__)

# Large nodes save less often, to spend at most this share of their time on it.
SAVING_SHARE = 0.02
SLOWEST_SAVE_SECONDS = 10.0


class Saver:
    def __init__(self, setup: NodeSetup, stored: Mapping[str, bytes]) -> None:
        self._folder = folder = setup.folder
        self.is_durable = folder is not None and not setup.awaits_samples
        self._seconds, self._hosted = setup.save_seconds, setup.hosted
        known = stored.get("name", b"").decode()
        if known and setup.name and known != setup.name:
            raise InputError(f"--state {folder} belongs to node {known}, not {setup.name}")
        self.name = setup.name or known or setup.new_name
        self._afresh = bool(stored.get("over"))
        if self._afresh:
            log.info("the run in %s is over; starting afresh", folder)
        self.stored = {} if self._afresh else stored
        self._shelf, self._epoch = Shelf(self.stored), setup.epoch
        self.remembered = remembered_in(self.stored, folder)
        """The run that the node was part of, until it resumes."""
        self._check_kind()
        self.pledge = Pledge(setup, self.stored)
        held, saved_under = self.pledge.held, self.stored.get("epsilon", b"inf")
        self.is_stricter = held is not None and held.epsilon < float(saved_under)
        """The node promises more privacy than it did when it saved its checkpoint."""

        self.is_wanted = True
        """A checkpoint, now."""
        self.is_page_wanted = False
        """A page of the journal, now."""
        self._has_unsaved_samples = False
        self._due_at = math.inf
        self._pause = self._seconds
        self._parts = {"name": self.name.encode()}
        self._saved_round = 0
        self._saved_steps = 0
        self._tracked = {name for name in self.stored if name.startswith(PARTS)}
        self._saved_assignment: Assignment | None = None
        self._saved_network: Network | None = None
        self._began_at: float | None = None

    def _check_kind(self) -> None:
        folder, held = self._folder, int(self.stored.get("hosted", self._hosted))
        if self.remembered:
            held = 0 if self.remembered.gateway else len(ids_from(self.remembered.agents))
        if held == self._hosted:
            return
        if not held:
            raise InputError(f"--state {folder} is a gateway's; pass --gateway")
        if self._hosted:
            raise InputError(f"--state {folder} holds {held} agents; pass --agents {held}")
        raise InputError(
            f"--state {folder} holds the samples of a node that is no gateway; drop --gateway, or "
            "give the gateway another --state and --name"
        )

    def checkpoint(self) -> Checkpoint:
        if CHECKPOINT not in self.stored:
            raise damaged(self._folder, "the agents are missing")
        saved = self._shelf.read(self.stored[CHECKPOINT])
        if not self.is_stricter:
            tracked = {name: np.frombuffer(self.stored[name], np.uint8) for name in self._tracked}
            return {**saved, "tracking": tracked}
        # All else was derived from the samples, under a weaker promise or none.
        agents = {name: rows for name, rows in saved["agents"].items() if name != "suspects"}
        return {k: saved[k] for k in saved.keys() & {*OWN, "engine"}} | {"agents": agents}

    def resume(self, now: float) -> Engine:
        assert self.remembered is not None
        engine = Engine(self.remembered, self.pledge, now, self.checkpoint())
        log.info("resuming from round %d", engine.agents.round)
        return engine

    def forget_stored(self) -> None:
        self.stored, self.remembered = {}, None

    def save_now(self, **parts: bytes) -> None:
        if self.is_durable:
            self._parts |= parts
            self.is_wanted = True

    def save_samples(self) -> None:
        self.is_page_wanted |= self._has_unsaved_samples

    def note(self, parts: Mapping[str, bytes]) -> None:
        """Samples have come. These parts go with them in the next save."""
        if self._folder:
            self._parts |= parts
            self._has_unsaved_samples = self.is_durable = True

    def due_at(self, engine: Engine | None, intake: Intake, now: float) -> float:
        """A pause after the first change, or never."""
        done = engine and (engine.agents.round, engine.tracking.changes)
        has_run = done and done != (self._saved_round, self._saved_steps)
        if has_run or self._has_unsaved_samples or intake.has_long_journal:
            self._due_at = min(self._due_at, now + self._pause)
        else:
            self._due_at = math.inf
        return self._due_at

    def save_if_due(self, now: float) -> None:
        if now >= self._due_at:
            self.is_wanted, self._began_at, self._due_at = True, now, math.inf

    def take(self, engine: Engine | None, intake: Intake) -> Save:
        parts: dict[str, bytes | None] = {**self._parts}
        # Until the run is known there is nothing to keep but samples, which the journal has.
        in_run = None if intake.is_rehearsing else engine
        self.is_wanted |= bool(in_run) and self._saved_assignment is None
        is_whole = self.is_wanted and (in_run or intake.has_long_journal)
        if samples := intake.parts() if is_whole else intake.next_page():
            parts |= {**samples, "hosted": b"%d" % self._hosted}
        batches = []
        if engine and self.is_wanted:
            batches = engine.recorder.take_batches(self._epoch)
            self._saved_round, self._saved_steps = engine.agents.round, engine.tracking.changes
        if in_run and is_whole and self.is_durable:
            parts |= self._parts_of(in_run) | (tracked := in_run.tracking.take_parts(self._tracked))
            self._tracked = {name for name in self._tracked | {*tracked} if tracked.get(name, True)}
        is_live = bool(engine and engine.schedule.is_live)
        save = Save(parts, batches if in_run else [], self._afresh, is_live, self.is_durable)
        self._parts = {}
        self.is_wanted = self.is_page_wanted = self._has_unsaved_samples = self._afresh = False
        return save

    def _parts_of(self, engine: Engine) -> dict[str, bytes | None]:
        parts = self._shelf.parts(engine.checkpoint())
        if engine.assignment is not self._saved_assignment:
            parts["assignment"] = StoredPlace.pack(engine.assignment)
        if engine.network is not self._saved_network:
            parts["network"] = StoredNetwork.pack(engine.network)
        self._saved_assignment, self._saved_network = engine.assignment, engine.network
        promise = self.pledge.current
        parts["epsilon"] = repr(promise.epsilon if promise else math.inf).encode()
        return parts | {"incarnation": b"%d" % engine.peers.incarnation}

    def saved(self, now: float) -> None:
        if self._began_at is not None:
            pause = max(self._seconds, (now - self._began_at) / SAVING_SHARE)
            self._pause, self._began_at = min(pause, SLOWEST_SAVE_SECONDS), None


def remembered_in(stored: Mapping[str, bytes], folder: Path | None) -> Assignment | None:
    """For the node's next incarnation."""
    if "assignment" not in stored:
        return None
    try:
        network = StoredNetwork.unpack(stored["network"]).as_a(Network)
        place, incarnation = StoredPlace.unpack(stored["assignment"]), int(stored["incarnation"])
        return place.as_a(Assignment, network=network, incarnation=incarnation + 1)
    except InputError:
        raise
    except (KeyError, ValueError):
        raise damaged(folder, "its run cannot be read") from None
