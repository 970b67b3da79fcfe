"""From an experiment to a job. Everything that can be refused is, before any process starts."""

import logging
import math
import os
from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from colme.coordinator.experiment.job import Job, algorithm_of, build_job
from colme.coordinator.experiment.options import fill_options
from colme.data.streams import streams_from
from colme.estimate.algorithm import Algorithm
from colme.estimate.family import Gossiping
from colme.estimate.registry import (
    BUILT_IN,
    MODELS,
    algorithm_names,
    find_algorithm,
    load_plugins,
)
from colme.estimate.release.exact import what_peers_learn
from colme.node.core.round.lying import check_lies
from colme.node.io.memory import check_run_memory
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment, Settings

log = logging.getLogger(__name__)

UNCROWDED_PROCESSES_A_CORE = 16
UNCROWDED_AGENTS_A_CORE = 50_000
ONE_PROCESS_EACH_UP_TO = 64
UNPROTECTED = (
    "In an experiment, --privacy protects nothing: the results are exact, and the noise follows "
    "from --seed. Only a run with --live keeps the promise"
)


def prepare(
    experiment: Experiment,
    data: object = None,
    kind: type[Algorithm] | None = None,
    *,
    here: bool = False,
) -> Job:
    """`data` is an array, a mapping or a DataFrame, in place of `experiment.data`.

    `kind` is an algorithm that need not be registered. `here`: all agents run on this machine.
    """
    return announce(prepare_quietly(experiment, data, kind, here=here))


def prepare_quietly(
    experiment: Experiment,
    data: object = None,
    kind: type[Algorithm] | None = None,
    *,
    here: bool = False,
) -> Job:
    load_plugins(experiment.plugin)
    name = algorithm_of(experiment, replay=data is not None or experiment.data is not None)
    if not kind and name == experiment.model and name not in algorithm_names():
        raise InputError(
            f"--model: there is no {name!r}; choose linear, logistic or one from a --plugin"
        )
    kind = kind or find_algorithm(name)
    if experiment.robust and not kind.defends_itself:
        raise InputError(
            f"--robust: {name} has no defence against false messages; use mix-colme, b-colme or "
            "c-colme, or drop --robust"
        )
    if experiment.release == "blurred" and not issubclass(kind, Gossiping):
        raise InputError(
            f"--release blurred: {name} works with exact figures; use mix-colme, or drop --release"
        )
    options = fill_options(name, options_model(kind), experiment.options)
    filled = experiment.model_copy(update={"options": options})
    streams = None if data is None else streams_from(data, experiment)
    check = partial(check_run_memory, traits=kind.traits, hosted_here=here)
    job = build_job(filled, kind.traits, streams, check)
    check_lies(job.settings, kind)
    notes = [*job.notes, *_what_peers_learn(job.settings, kind)]
    return replace(job, notes=notes, asked=experiment, based_on=nearest_built_in(kind))


def _what_peers_learn(settings: Settings, kind: type[Algorithm]) -> list[str]:
    if settings.estimates.privacy and not settings.schedule.live:
        return [f"{UNPROTECTED}."]
    return [warning] if (warning := what_peers_learn(settings, kind)) else []


def prepare_to_deploy(experiment: Experiment) -> Job:
    if experiment.privacy and not experiment.live:
        raise InputError(f"{UNPROTECTED}. To see what privacy costs, use colme simulate")
    return prepare(experiment)


def announce(job: Job) -> Job:
    for note in job.notes:
        log.warning("%s", note)
    return job


def options_model(kind: type[Algorithm]) -> type[BaseModel]:
    # An older plugin may have a class of its own by that name.
    declared = isinstance(kind.Options, type) and issubclass(kind.Options, BaseModel)
    return (kind if declared else Algorithm).Options


def nearest_built_in(kind: type[Algorithm]) -> str | None:
    names = {f"colme.estimate.{place}": name for name, place in (BUILT_IN | MODELS).items()}
    places = (f"{parent.__module__}:{parent.__name__}" for parent in kind.__mro__)
    return next((names[place] for place in places if place in names), None)


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allow_for_crowding(job: Job, processes_a_core: float, agents_a_core: float = 0) -> Job:
    """Processes seem silent while they queue for a core, and throughout a round of many agents."""
    shares, crowd, kind = max(
        (processes_a_core / UNCROWDED_PROCESSES_A_CORE, processes_a_core, "processes"),
        (agents_a_core / UNCROWDED_AGENTS_A_CORE, agents_a_core, "agents"),
    )
    if shares <= 1 or "peer_timeout" in job.asked.model_fields_set:
        return job
    timeout = job.settings.schedule.peer_timeout * math.ceil(shares)
    log.info("%s %s share each core, so --peer-timeout is %g", f"{crowd:,.0f}", kind, timeout)
    return replace(job, settings=job.settings.but(peer_timeout=timeout))


def local_node_count(settings: Settings) -> int:
    if settings.launch.nodes is None:
        if settings.method.agents <= ONE_PROCESS_EACH_UP_TO:
            return settings.method.agents
        return min(local_cores(), settings.method.agents)
    if settings.launch.nodes > settings.method.agents:
        raise InputError(
            f"--nodes {settings.launch.nodes} is more than the {settings.method.agents} agents; "
            f"use --nodes {settings.method.agents}"
        )
    return settings.launch.nodes


def share_out(agents: int, nodes: int) -> list[int]:
    """How many agents each node hosts."""
    return [agents // nodes + (node < agents % nodes) for node in range(nodes)]
