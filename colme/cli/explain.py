"""`colme explain`."""

import json
from pathlib import Path
from typing import Any

import click

from colme.cli.operate import ask_about_run, folder_of, from_run_or_folder
from colme.cli.options import subcommand
from colme.cli.terminal import say, say_table
from colme.coordinator.explain.agent import explain_results
from colme.coordinator.explain.explanation import Dated, Explanation, Reading
from colme.coordinator.explain.sentences import digits_of, show

HISTORY_LINES = 12
INDENT = "  "


@subcommand("explain", common="--coordinator --json")
@click.argument("agent")
@from_run_or_folder
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with more of the history.")
def command(agent: str, folder: Path | None, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Show whom AGENT pools with, and which links were cut, when and why.

    \b
      colme explain a07 results/first
      colme explain boiler-7 --coordinator http://127.0.0.1:7400

    It reads a run's FOLDER, or else asks the coordinator.
    """
    if folder := folder_of(folder, out, flags):
        explanation = explain_results(folder, agent)
    else:
        explanation = ask_about_run(Explanation, flags, "/api/explain", agent=agent)
    if as_json:
        click.echo(json.dumps(explanation.model_dump(), indent=2))
    else:
        _print(explanation)


def _print(explanation: Explanation) -> None:
    digits = digits_of(explanation)

    def cells(reading: Reading) -> tuple[object, ...]:
        return reading.samples, show(reading.local_mean, digits), show(reading.estimate, digits)

    def when(entry: Dated) -> object:
        return entry.when if explanation.time else entry.round

    clock = "time" if explanation.time else "round"
    columns = ("samples", "own mean", "estimate")
    say(f"{explanation.agent} ({explanation.algorithm}, on node {explanation.node})")
    for sentence in explanation.summary:
        say(sentence)
    _print_model(explanation)
    if partners := explanation.partners:
        some = f" ({len(partners)} of {explanation.live_links:,})"
        _heading("Partners" + (some if len(partners) < explanation.live_links else ""))
        say_table(("agent", *columns), [(one.agent, *cells(one)) for one in partners], INDENT)
    if events := explanation.events:
        earlier = explanation.earlier_events
        _heading("Events" + (f" (after {earlier:,} earlier ones)" if earlier else ""))
        say_table((clock, "what happened"), [(when(e), e.text) for e in events], INDENT)
    if history := explanation.history:
        _heading("History")
        places = {line * (len(history) - 1) // (HISTORY_LINES - 1) for line in range(HISTORY_LINES)}
        rows = [(when(history[place]), *cells(history[place])) for place in sorted(places)]
        say_table((clock, *columns), rows, INDENT)


def _print_model(e: Explanation) -> None:
    def figures(*values: float | None) -> list[str]:
        return ["" if value is None else f"{value:.4g}" for value in values]

    if e.coefficients:
        _heading("Coefficients")
        rows = [
            (c.term, *figures(c.estimate, c.pooled_low, c.pooled_high, c.local))
            for c in e.coefficients
        ]
        say_table(("term", "estimate", "low", "high", "alone"), rows, INDENT)
    if e.verdicts:
        _heading("Evidence")
        header = ("agent", "own loss", "its loss", "excess", "error", "pooled loss", "weight")
        rows = [
            (v.peer, *figures(v.own_loss, v.peer_loss, v.excess, v.error, v.model_loss, v.weight))
            for v in e.verdicts
        ]
        say_table(header, rows, INDENT)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
