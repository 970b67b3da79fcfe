"""Experiments from Python, and handing an algorithm of the user's program to their nodes."""

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import cloudpickle
import uvloop

from colme.coordinator.experiment.job import Job
from colme.deploy import simulate as simulation
from colme.deploy.local import run_locally
from colme.deploy.prepare import prepare
from colme.deploy.watching import WATCH_SECONDS, Interruption
from colme.estimate.registry import BUILT_IN, MODELS, find_algorithm
from colme.keywords import Keywords, StrPath
from colme.net.address import Address
from colme.net.security import Security, new_token
from colme.protocol.errors import ColmeError, InputError
from colme.results.result import Result
from colme.settings.experiment import Experiment, Settings
from colme.settings.files import load_experiment
from colme.system.running import on_signals


def simulate(
    experiment: StrPath | None = None, *, data: object = None, **settings: Unpack[Keywords]
) -> Result:
    """Run an experiment in this process, and return its results.

    >>> colme.simulate(algorithm="c-colme", agents=100, means=[0, 1])
    <Result complete: c-colme, 100 agents, 2000 rounds>

    The keywords are the settings of a run, with underscores for dashes. `experiment` is a TOML file
    or an earlier run's summary.json, and keywords win over it. `data` is a path, a DataFrame, an
    array of agents by samples, or a mapping of names to streams.

    Nothing is written unless you give `out`. Ctrl-C then leaves the results so far there.
    """
    job = _job(experiment, data, settings)
    with _interruptible() as interruption:
        write = job.settings.launch.out is not None
        return simulation.simulate(job, write=write, interruption=interruption)


def run(
    experiment: StrPath | None = None, *, data: object = None, **settings: Unpack[Keywords]
) -> Result:
    """Like `simulate`, but on node processes that talk over sockets.

    A run that loses some nodes has the status "degraded"; one that fails raises ColmeError.
    """
    job = _job(experiment, data, settings)
    keep = job.settings.launch.out is not None
    with (
        _interruptible() as interruption,
        tempfile.TemporaryDirectory(prefix="colme-") as scratch,
        # The caller's thread may already run an event loop, as a notebook's does.
        ThreadPoolExecutor(1, "colme-run") as thread,
    ):
        if not keep:
            update = {"out": Path(scratch), "no_report": True}
            job = replace(job, settings=job.settings.but(**update))
        running = run_locally(
            job,
            listen=Address(),
            security=Security(new_token()),
            interruption=interruption,
            plugins=plugins_for(job.settings, Path(scratch)),
        )
        outcome = thread.submit(uvloop.run, running)
        # A signal that lands on another thread is handled only once this one wakes.
        while not wait([outcome], WATCH_SECONDS).done:
            pass
        result = outcome.result()
    if result.status == "failed":
        raise ColmeError(f"the run failed: {result.summary['error']}")
    return result if keep else replace(result, path=None)


def _job(experiment: StrPath | None, data: object, settings: Keywords) -> Job:
    given: dict[str, object] = dict(settings)
    if isinstance(data, str | os.PathLike):
        given["data"], data = Path(data), None
    path = None if experiment is None else Path(experiment)
    return prepare(load_experiment(Experiment, path, given, flags=False), data, here=True)


class _Insistence(Interruption):
    """A second Ctrl-C does not wait for the round to end."""

    def __call__(self, caught: signal.Signals) -> None:
        if self.caught == caught == signal.SIGINT:
            raise KeyboardInterrupt
        super().__call__(caught)


@contextlib.contextmanager
def _interruptible() -> Iterator[Interruption]:
    """Let the run end in order, and then let the signal do what it would have done."""
    interruption = _Insistence()
    with on_signals(interruption):
        yield interruption
    if interruption.caught == signal.SIGINT:
        raise KeyboardInterrupt
    if interruption.caught:
        signal.raise_signal(interruption.caught)


PLUGIN = """\
import pickle, sys
from colme import register_algorithm

sys.path += {search_path!r}
register_algorithm({name!r})(pickle.loads({pickled!r}))
"""


def plugins_for(settings: Settings, folder: Path) -> list[str]:
    """A copy of the class, since a node cannot import a notebook and must not rerun a script."""
    name = settings.method.algorithm
    if name in BUILT_IN | MODELS:
        return []
    algorithm = find_algorithm(name)
    module = sys.modules.get(algorithm.__module__)
    if {algorithm.__module__, getattr(module, "__file__", None)} & set(settings.launch.plugin):
        return []
    copied = cloudpickle.list_registry_pickle_by_value()
    copy_module = module is not None and module.__name__ not in copied
    if copy_module:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(algorithm)
    except Exception as error:
        raise InputError(
            f"cannot hand {algorithm.__name__} to the nodes ({error}); register it in a file of "
            "its own, and pass plugin='that_file.py'"
        ) from error
    finally:
        if copy_module:
            cloudpickle.unregister_pickle_by_value(module)
    search_path = [str(Path(entry).absolute()) for entry in sys.path]
    path = folder / "handed_over.py"
    path.write_text(PLUGIN.format(search_path=search_path, name=name, pickled=pickled), "utf-8")
    return [str(path)]
