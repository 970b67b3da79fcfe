"""Refusing agents whose state cannot fit, before any of it is allocated."""

from colme.estimate.registry import find_algorithm
from colme.protocol.errors import InputError
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings
from colme.system.resources import GIB, machine_bytes

# SQLite's limit on one value.
MAX_CHECKPOINT_BYTES = 10**9
# The arrays, their archive, and SQLite's copies as it replaces the last archive.
CHECKPOINT_COPIES = 5
# The least that was measured under any algorithm, so nothing that fits is refused.
AGENT_BYTES = 600
LINK_BYTES = 200
DRAWN_LINK_BYTES = 150
OTHER_ALGORITHMS = "or b-colme or c-colme, whose memory grows only with the links"


def check_memory(settings: Settings, hosted: int, *, checkpoints: bool = False) -> None:
    """Refuse to host this many of the run's agents here, if they cannot fit."""
    kind = find_algorithm(settings.method.algorithm)
    # With --privacy the algorithm runs twice.
    needed = kind.state_bytes(settings, hosted) * (2 if settings.estimates.privacy else 1)
    share = "" if hosted == settings.method.agents else f"{hosted:,} of "
    subject = f"{settings.method.algorithm} with {share}{settings.method.agents:,} agents"
    if checkpoints:
        if needed > MAX_CHECKPOINT_BYTES:
            raise InputError(
                f"{subject} has about {needed / GIB:,.1f} GiB of state, and --state holds at most "
                f"{MAX_CHECKPOINT_BYTES / GIB:.1f}; use more nodes with fewer --agents each, "
                f"no --state, {OTHER_ALGORITHMS}"
            )
        needed *= CHECKPOINT_COPIES
    remedy = OTHER_ALGORITHMS if needed else "a lower --degree, or more machines"
    needed += hosted * (AGENT_BYTES + LINK_BYTES * _links_each(settings, kind.traits))
    _refuse_beyond_machine(subject, needed, remedy)


def check_run_memory(settings: Settings, traits: Traits, *, hosted_here: bool) -> None:
    """Before the graph is drawn, which takes minutes for a run that is far too large."""
    if hosted_here:
        check_memory(settings, settings.method.agents)
    needed = settings.method.agents * _links_each(settings, traits) * DRAWN_LINK_BYTES
    _refuse_beyond_machine(
        f"a graph of {settings.method.agents:,} agents", needed, "or a lower --degree"
    )


def _links_each(settings: Settings, traits: Traits) -> int:
    """In a random regular graph; of another, --degree tells too little."""
    has_graph = traits.topology == "graph"
    return (
        settings.method.degree
        if has_graph and not (settings.population.graph or settings.schedule.live)
        else 0
    )


def _refuse_beyond_machine(subject: str, needed: int, remedy: str) -> None:
    if needed > (available := machine_bytes()):
        raise InputError(
            f"{subject} needs about {needed / GIB:,.1f} GiB of memory, and this machine has "
            f"{available / GIB:.1f}; use fewer --agents, {remedy}"
        )
