"""Printing text that users or other machines chose, so that it cannot steer a terminal."""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

import click

MOST_ALERTS = 10

# Control characters, line separators, changes of writing direction, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(line: str = "") -> None:
    click.echo(printable(line))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    table = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        click.echo(indent + "  ".join(map(str.ljust, cells, widths)).rstrip())


def say_alerts(alerts: Sequence[Mapping[str, str | None]], dashboard: str = "") -> None:
    """The open ones, each with a link to its picture if there is a dashboard."""
    lasting = [alert for alert in alerts if not alert["end"]]
    if lasting:
        say("Needs attention:")
    for alert in lasting[:MOST_ALERTS]:
        label = "/".join(filter(None, (alert["agent"], alert["metric"])))
        link = f" {dashboard}/#{quote(label, errors='replace')}" if dashboard else ""
        say(f"  {label} is {alert['flag']}: {alert['detail']}{link}")
    if len(lasting) > MOST_ALERTS:
        say(f"  and {len(lasting) - MOST_ALERTS:,} more, which `colme alerts` lists")
