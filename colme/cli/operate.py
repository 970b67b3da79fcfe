"""Commands that ask something of a running coordinator."""

import asyncio
from collections.abc import Mapping
from typing import Any

import click

from colme.cli.options import flags_of, load
from colme.coordinator.status import Status
from colme.protocol.client import call
from colme.protocol.options import ClientOptions, CoordinatorUrl

client_flags = flags_of(CoordinatorUrl, ClientOptions, variables=True)


def ask(flags: Mapping[str, Any], method: str, route: str, **query: str) -> Any:
    security = load(ClientOptions, flags).security()
    url = security.coordinator_url(load(CoordinatorUrl, flags).coordinator)
    return asyncio.run(call(method, url + route, security, **query))


@click.command()
@client_flags
@click.option("--json", "as_json", is_flag=True, help="Print /api/status as it is.")
def status(as_json: bool, **flags: Any) -> None:
    """Show how a run and each of its nodes stand."""
    current = Status.model_validate(ask(flags, "GET", "/api/status"))
    if as_json:
        click.echo(current.model_dump_json(indent=2))
        return
    click.echo(f"{current.state}: {current.algorithm}, {current.line()}")
    rows: list[tuple[str, ...]] = [("node", "state", "agents", "round", "address", "trouble")]
    for node in current.nodes:
        trouble = [
            f"sees {peer} as {health}"
            + (f" ({why})" if (why := node.unreachable.get(peer)) else "")
            for peer, health in node.peers.items()
        ]
        if node.state != "alive":
            trouble = [f"silent for {node.silent_seconds:.0f} s"]
        state = "finished" if node.finished else node.state
        cells = (node.name, state, node.agents, node.round, node.address, "; ".join(trouble))
        rows.append(tuple(map(str, cells)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if current.nodes else ():
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@click.command()
@client_flags
def stop(**flags: Any) -> None:
    """End a run, and keep its results so far."""
    current = Status.model_validate(ask(flags, "POST", "/api/stop"))
    click.echo(f"Stopping at round {current.round}; the coordinator writes the results.")


@click.command()
@click.argument("agent")
@client_flags
def evict(agent: str, **flags: Any) -> None:
    """Take AGENT out of the graph, until it is reset."""
    ask(flags, "POST", "/api/evict", agent=agent)
    click.echo(f"{agent} now estimates alone; `colme reset` links it again.")


@click.command()
@click.argument("agent")
@client_flags
def reset(agent: str, **flags: Any) -> None:
    """Make a live AGENT forget its samples and be judged afresh."""
    ask(flags, "POST", "/api/reset", agent=agent)
    click.echo(f"{agent} starts afresh.")
