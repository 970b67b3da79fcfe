"""Starting a live run again with other settings."""

import json
import logging
import secrets

from colme.coordinator.experiment.job import INCIDENTAL, Job
from colme.coordinator.store.facts import Facts
from colme.protocol.errors import InputError
from colme.settings import NODE_SETTINGS, Settings
from colme.settings.changes import Changes, changes_between, in_words

log = logging.getLogger(__name__)

FIXED = ("dimensions", "features", "categories", "cycle", "model")
"""The samples that nodes hold would mean nothing under another value."""
OF_THE_GRAPH = {"degree", "seed"}


def changes_to(job: Job, facts: Facts) -> Changes:
    """From a stored live run to this job. Refuses what cannot change."""
    changes = changes_between(
        Settings.from_wire(json.dumps(facts.settings)), job.settings, but=INCIDENTAL
    )
    names = (*FIXED, "options") if job.settings.has_model else FIXED
    if fixed := {name: changes[name] for name in names if name in changes}:
        raise InputError(
            f"the run in {job.settings.out} cannot change {in_words(fixed)}, since its samples "
            "depend on that; keep the old value, or start another run with another --out"
        )
    return changes


def apply_changes(job: Job, facts: Facts) -> bool:
    """Before the job's settings are stored. Returns whether the graph must be drawn again."""
    if not (job.settings.live and facts.id and (changes := changes_to(job, facts))):
        return False
    log.info("going on with changed settings: %s", in_words(changes))
    if changes.keys() & NODE_SETTINGS:
        # Peers then refuse each other until both have the new settings.
        facts.id = secrets.token_hex(8)
    if changes.keys() & OF_THE_GRAPH or facts.topology != job.traits.topology:
        facts.edges = b""
        return True
    return False
