"""`colme node`."""

import asyncio
import os
import sys
import threading
from pathlib import Path
from typing import Any

import click
import uvloop

from colme.cli.options import flags_of, load, start_logging, subcommand
from colme.node.runtime import Node
from colme.protocol.errors import InputError
from colme.settings.loading import load_options
from colme.settings.process import LogOptions, NodeOptions, SecurityOptions, StreamOptions
from colme.system.resources import die_with_parent, prepare_process
from colme.system.running import on_signals


class NodeFile(NodeOptions, StreamOptions, SecurityOptions):
    """What a launcher writes for a node."""


@subcommand("node", common="--coordinator --name --input --gateway --listen --state --token-file")
@click.argument("file", required=False, metavar="[NODE.toml]", type=click.Path(path_type=Path))
@flags_of(NodeOptions, StreamOptions, SecurityOptions, LogOptions, variables=True)
@click.option(
    "--stop-with-stdin",
    is_flag=True,
    envvar="COLME_STOP_WITH_STDIN",
    help="Exit when standard input closes or the parent dies; for launchers.",
)
@click.option(
    "--no-state",
    is_flag=True,
    envvar="COLME_NO_STATE",
    help="Keep nothing. Otherwise a node with no --state keeps live samples under colme-state/.",
)
def command(file: Path | None, stop_with_stdin: bool, no_state: bool, **flags: Any) -> None:
    """Host agents, and exchange messages with their neighbours.

    \b
      colme node --coordinator http://127.0.0.1:7400
      colme node --agents 500 --state state/node-1
      read-sensor | colme node --name boiler-7 --input -
      colme node --gateway --name hall --input 'mqtt://HOST/plant/{agent}/{metric}'

    It waits for the coordinator, so the two start in any order. Each flag is also a variable, such
    as COLME_COORDINATOR, and a key of NODE.toml.
    """
    start_logging(flags)
    if file:
        written = load_options(NodeFile, file, {}).model_dump(exclude_unset=True)
        flags |= {name: value for name, value in written.items() if flags[name] in (None, ())}
    options, security = load(NodeOptions, flags), load(SecurityOptions, flags).security()
    streams = load(StreamOptions, flags)
    if no_state and options.state:
        raise InputError("--state names a folder, and --no-state keeps nothing; drop one")
    node = Node(options, security)
    node.add_input(streams)
    node.add_output(streams)
    if not (no_state or options.state):
        node.add_default_state()
    if stop_with_stdin:
        die_with_parent()
    if stop_with_stdin and streams.input != "-":
        threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    # One agent's arrays are small, and only a launcher's experiment is in a hurry.
    prepare_process(is_frugal=options.agents == 1 and not (options.gateway or stop_with_stdin))
    uvloop.run(_serve(node))


async def _serve(node: Node) -> None:
    loop = asyncio.get_running_loop()

    def leave(caught: object) -> None:
        loop.call_soon_threadsafe(node.leave)

    with on_signals(leave):
        await node.run()


def _exit_when_stdin_closes() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os._exit(1)
