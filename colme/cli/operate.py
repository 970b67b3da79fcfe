"""Commands that ask something of a running coordinator."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource
from pydantic import BaseModel, ValidationError

from colme.cli.options import F, flags_of, load, subcommand
from colme.cli.terminal import say, say_alerts, say_table
from colme.coordinator.run.standing import Status
from colme.net.asking import request
from colme.net.security import Security
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.tracking import Alerts
from colme.protocol.values import flag_for
from colme.settings.process import ClientOptions, CoordinatorUrl

M = TypeVar("M", bound=BaseModel)

client_flags = flags_of(CoordinatorUrl, ClientOptions, variables=True)


def _coordinator(flags: Mapping[str, Any]) -> tuple[str, Security]:
    security = load(ClientOptions, flags).security()
    return security.coordinator_url(load(CoordinatorUrl, flags).coordinator), security


def ask(answer: type[M], flags: Mapping[str, Any], method: str, route: str, **query: str) -> M:
    home, security = _coordinator(flags)
    url = home + route
    try:
        return answer.model_validate(request(method, url, security, **query))
    except ValidationError:
        raise ColmeError(
            f"{url} did not answer as this version of colme does; check --coordinator"
        ) from None


def from_run_or_folder(command: F) -> F:
    """FOLDER or --out, or else the flags that reach a coordinator."""
    path = click.Path(path_type=Path)
    out = click.option("--out", type=path, help="A run's folder; the same as FOLDER.")
    return click.argument("folder", required=False, type=path)(out(client_flags(command)))


def folder_of(folder: Path | None, out: Path | None, flags: Mapping[str, Any]) -> Path | None:
    if folder and out:
        raise InputError("FOLDER and --out say the same thing; give one of them")
    for name in flags if folder or out else ():
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise InputError(
                f"{flag_for(name)} is for asking a coordinator; drop it, or the folder"
            )
    return folder or out


def ask_about_run(answer: type[M], flags: Mapping[str, Any], route: str, **query: str) -> M:
    try:
        return ask(answer, flags, "GET", route, **query)
    except InputError:
        raise
    except ColmeError as error:
        raise ColmeError(f"{error}; for a run that has ended, name its FOLDER") from None


@subcommand("status", common="--coordinator --token-file --json")
@client_flags
@click.option("--json", "as_json", is_flag=True, help="Print /api/status as it is.")
def status(as_json: bool, **flags: Any) -> None:
    """Show how a run stands, which series need attention, and how each node is.

    \b
      colme status --coordinator hub.example.org:7400
    """
    current = ask(Status, flags, "GET", "/api/status")
    if as_json:
        click.echo(json.dumps(current.model_dump(), indent=2))
        return
    say(f"{current.state}: {current.algorithm}, {current.line()}")
    if current.live:
        say_alerts(ask(Alerts, flags, "GET", "/api/alerts").model_dump(), _coordinator(flags)[0])
    rows = [
        (node.name, node.condition, node.agents, node.round, node.lag, node.address, node.trouble)
        for node in current.nodes
    ]
    if rows:
        hosted = "series" if current.has_metrics else "agents"
        say_table(("node", "state", hosted, "round", "lag", "address", "trouble"), rows)


@subcommand("stop", common="--coordinator --token-file")
@client_flags
def stop(**flags: Any) -> None:
    """End a run, and keep its results so far.

    \b
      colme stop --coordinator hub.example.org:7400
    """
    current = ask(Status, flags, "POST", "/api/stop")
    if current.state == "running":
        say(f"Stopping at round {current.round}; the coordinator writes the results.")
    elif current.state == "waiting":
        say("Stopping before the start.")
    else:
        say(f"The run has already ended as {current.state}.")


@subcommand("evict", common="--coordinator --token-file")
@click.argument("agent")
@client_flags
def evict(agent: str, **flags: Any) -> None:
    """Take AGENT out of the graph, until it is reset.

    \b
      colme evict boiler-7

    A node's name stands for all its agents.
    """
    ask(Status, flags, "POST", "/api/evict", agent=agent)
    say(f"{agent} now estimates alone; `colme reset` links it again.")


@subcommand("reset", common="--coordinator --token-file")
@click.argument("agent")
@client_flags
def reset(agent: str, **flags: Any) -> None:
    """Make a live AGENT forget its samples and start afresh.

    \b
      colme reset boiler-7

    A node's name stands for all its agents.
    """
    ask(Status, flags, "POST", "/api/reset", agent=agent)
    say(f"{agent} starts afresh.")


@subcommand("forget", common="--coordinator --token-file")
@click.argument("name")
@client_flags
def forget(name: str, **flags: Any) -> None:
    """Remove NAME from a live run for good, with its history.

    \b
      colme forget boiler-7
      colme forget boiler-7/humidity

    NAME is a node that is down, or a gateway's AGENT or AGENT/METRIC, whose samples go too.
    """
    ask(Status, flags, "POST", "/api/forget", agent=name)
    say(f"{name} is forgotten.")
