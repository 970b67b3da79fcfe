"""Starting a live run again: the settings that stay, and those that change."""

import json
import logging
import secrets
from typing import Any

from colme.coordinator.experiment.job import (
    DEFAULT_AGENTS,
    DEFAULT_DEGREE,
    DEFAULT_LIVE_INTERVAL,
    FORMER_DEFAULT,
    Job,
    default_depth,
)
from colme.coordinator.store.facts import Facts
from colme.protocol.errors import InputError
from colme.settings.experiment import GROUP_OF, NODE_GROUPS, Settings
from colme.settings.files import INCIDENTAL, Changes, changes_between, in_words, stored_defaults

log = logging.getLogger(__name__)

FIXED = ("dimensions", "features", "categories", "cycle", "model")
"""The samples that nodes hold would mean nothing under another value."""
OF_THE_GRAPH = {"degree", "seed"}


def chosen_in(facts: Facts) -> dict[str, Any]:
    """The settings that the user of a live run named. In colme 0.1, those not at its defaults."""
    if facts.chosen is not None:
        return facts.chosen
    stored = facts.settings
    unset = stored_defaults() | {
        "algorithm": "mix-colme" if "level" in stored else FORMER_DEFAULT,
        "agents": DEFAULT_AGENTS,
        "degree": DEFAULT_DEGREE,
        "depth": default_depth(stored["agents"], stored["degree"]),
        "dimensions": 1,
        "drift": True,
        "interval": DEFAULT_LIVE_INTERVAL,
    }
    names = (name for name in unset if name in stored and name not in INCIDENTAL)
    return {name: stored[name] for name in names if stored[name] != unset[name]}


def is_same_command(job: Job, facts: Facts) -> bool:
    """Whether the stored live run differs from this job only by defaults that have changed."""
    named = chosen_in(facts)
    if facts.chosen is None and named.get("algorithm") == FORMER_DEFAULT:
        del named["algorithm"]  # It may have stayed from the first release, unasked.
    return not _differences(job, facts).keys() & (named.keys() | job.chosen.keys())


def _differences(job: Job, facts: Facts) -> Changes:
    stored = Settings.from_wire(json.dumps(facts.settings))
    return changes_between(stored, job.settings, but=INCIDENTAL)


def changes_to(job: Job, facts: Facts) -> Changes:
    """From a stored live run to this job. Refuses what cannot change."""
    changes = _differences(job, facts)
    names = (*FIXED, "options") if job.settings.learning.has_model else FIXED
    if fixed := {name: changes[name] for name in names if name in changes}:
        raise InputError(
            f"the run in {job.settings.launch.out} cannot change {in_words(fixed)}, since its "
            "samples "
            "depend on that; keep the old value, or start another run with another --out"
        )
    return changes


def apply_changes(job: Job, facts: Facts) -> bool:
    """Before the job's settings are stored. Returns whether the graph must be drawn again."""
    if not (job.settings.schedule.live and facts.id):
        facts.by_node = job.settings.by_node
        return False
    if changes := changes_to(job, facts):
        log.info("going on with changed settings: %s", in_words(changes))
    if any(GROUP_OF[name] in NODE_GROUPS for name in changes):
        # Peers then refuse each other until both have the new settings.
        facts.id = secrets.token_hex(8)
    is_alike = (facts.topology, facts.by_node) == (job.traits.topology, job.settings.by_node)
    if changes.keys() & OF_THE_GRAPH or not is_alike:
        facts.edges, facts.by_node = b"", job.settings.by_node
        return True
    return False
