"""The `colme` command, and the one place where errors become messages and exit statuses."""

import gc
import importlib
import logging
import os
import sys
from collections.abc import Mapping
from typing import Any

import click

from colme.protocol.errors import ColmeError

INTERRUPTED = 130

Table = Mapping[str, Mapping[str, tuple[str, str]]]
"""For each task its commands, each with its place in colme.cli and one line of help."""

COMMANDS: Table = {
    "Run an experiment": {
        "run": ("run:command", "Run it, or a live fleet, on node processes of this machine."),
        "simulate": ("run:simulate", "Run it in one process, with the same results."),
        "sweep": ("sweep:command", "Run it over a grid of settings and seeds."),
        "plan": ("plan:command", "Recommend settings, and predict what it will cost."),
    },
    "Read the results": {
        "report": ("report:command", "Draw a run again, or compare runs and sweeps."),
        "estimates": ("estimates:command", "Show each estimate with its interval."),
        "explain": ("explain:command", "Show whom an agent pools with, and why."),
        "alerts": ("tracking:alerts", "Show which series need attention, and why."),
        "forecast": ("tracking:forecast", "Forecast each series of a run."),
        "predict": ("predict:command", "Predict the rows of a table by a run's models."),
    },
    "Set up a fleet": {
        "coordinator": ("run:coordinator", "Assign neighbours to nodes, and collect results."),
        "node": ("node:command", "Host agents, and exchange messages with their neighbours."),
        "deploy": ("main:deploy", "Run with Docker Compose, SSH, Slurm or systemd."),
        "certs": ("certs:command", "Write a token and certificates for TLS."),
        "invite": ("members:invite", "Print a secret for one node, or one that only reads."),
        "revoke": ("members:revoke", "Shut an invited node or reader out."),
    },
    "Look after a run": {
        "status": ("operate:status", "Show how the run and each of its nodes stand."),
        "stop": ("operate:stop", "End the run, and keep its results so far."),
        "evict": ("operate:evict", "Take an agent out of the graph."),
        "reset": ("operate:reset", "Make a live agent forget its samples."),
        "forget": ("operate:forget", "Remove a node or an agent for good, with its history."),
    },
}
DEPLOY_COMMANDS: Table = {
    "Run an experiment or a fleet": {
        "compose": ("deploy.compose:command", "Write a Docker Compose project that runs it."),
        "ssh": ("deploy.ssh:command", "Run it on machines that you reach by SSH."),
        "slurm": ("deploy.slurm:command", "Run an experiment as a Slurm job."),
    },
    "Run as a service": {
        "systemd": ("deploy.systemd:command", "Write systemd units for a coordinator and nodes."),
    },
}


class LazyGroup(click.Group):
    """Imports a command only to run it, so that a node loads nothing that it does not need."""

    def __init__(self, table: Table, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.table = table
        self._homes = {name: home for task in table.values() for name, (home, _) in task.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._homes)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._homes))
        for task, commands in self.table.items():
            with formatter.section(task):
                formatter.write_dl([(n.ljust(width), text) for n, (_, text) in commands.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._homes:
            return None
        module, name = self._homes[cmd_name].split(":")
        # What is imported stays, so one collection at its end is enough for good.
        gc.disable()
        try:
            command: click.Command = getattr(importlib.import_module(f"colme.cli.{module}"), name)
        finally:
            gc.collect()
            gc.freeze()
            gc.enable()
        return command


deploy = LazyGroup(DEPLOY_COMMANDS, name="deploy", help="Run in containers or on other machines.")
colme = click.version_option(package_name="colme")(
    LazyGroup(
        COMMANDS,
        name="colme",
        help="Agents find the peers that share their mean, and pool with them.\n\n"
        "Try `colme run`. Exit status: 0 done, 1 failed, 2 bad input, 3 degraded.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
)


def limit_threads() -> None:
    """Matrices are small here, and a pool of idle threads costs each process dearly."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    limit_threads()
    try:
        sys.exit(colme.main(prog_name="colme", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except ColmeError as error:
        _complain(str(error))
        sys.exit(error.exit_status)
    except MemoryError:
        _complain("out of memory; use fewer agents, or spread them over more machines")
        sys.exit(ColmeError.exit_status)


def _complain(message: str) -> None:
    if logging.getLogger().handlers:
        logging.getLogger("colme").error("%s", message)
    else:
        click.echo(f"error: {message}", err=True)
