"""`colme plan`: choose the degree and depth, and see what to expect."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from colme.cli.options import experiment_argument, flags_of, load, subcommand
from colme.planning.formulas import TREE_SHARE
from colme.planning.plan import Milestone, Plan, make_plan
from colme.protocol import limits
from colme.protocol.values import Options, Positive
from colme.settings.experiment import Experiment
from colme.system.wording import percent, some_of

PLAN_FORMAT = 1
SHARED_FLAGS = {
    *("means", "shares", "sigma", "epsilon", "delta"),
    *("test", "width", "kurtosis", "estimate_sigma", "warmup", "plugin"),
}


class Spacing(Options):
    gap: Positive | None = None
    """The smallest gap between two classes' means, in place of --means. Default: 1."""


@subcommand("plan", common="--agents --gap --shares --sigma")
@experiment_argument
@click.option("--agents", metavar="N", help="The number of agents, N. Default: 32.")
@flags_of(Spacing, Experiment, without=Experiment.model_fields.keys() - SHARED_FLAGS)
@click.option("--algorithm", metavar="TEXT", help="b-colme (the default), c-colme, colme, s-colme.")
@click.option("--degree", metavar="N", help="Predict for this r. Default: the recommended one.")
@click.option("--depth", metavar="N", help="Predict for this d. Default: the recommended one.")
@click.option("--nodes", metavar="N", help="Count traffic among N nodes. Default: one an agent.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(experiment: Path | None, as_json: bool, **flags: Any) -> None:
    """Recommend a degree and a depth, and predict rounds and traffic.

    \b
      colme plan --agents 10000 --shares 0.7,0.2,0.1 --gap 0.5
      colme plan --agents 10000 --degree 10 --depth 5 --json
    """
    plan = make_plan(load(Experiment, flags, experiment), load(Spacing, flags).gap)
    if as_json:
        click.echo(json.dumps({"format": PLAN_FORMAT} | asdict(plan), indent=2))
        return
    click.echo("\n\n".join("\n".join(part(plan)) for part in (_advice, _rounds, _costs)))
    for warning in plan.warnings:
        click.echo(f"warning: {warning}", err=True)


def _flags(degree: int, depth: int | None) -> str:
    return f"--degree {degree}" + (f" --depth {depth}" if depth else "")


def _advice(plan: Plan) -> list[str]:
    gap = f"smallest gap {plan.gap:g}, " if plan.gap else ""
    lines = [
        f"{plan.algorithm}, {plan.agents:,} agent(s) in classes of "
        f"{some_of(map(str, plan.class_sizes))}",
        f"{gap}sigma {plan.sigma:g}, epsilon {plan.epsilon:g}, delta {plan.delta:g}",
        "",
    ]
    if plan.degree == plan.recommended_degree:
        lines.append(f"Recommended: {_flags(plan.degree, plan.recommended_depth)}")
    else:
        depth = plan.recommended_depth and f"; with your degree, --depth {plan.recommended_depth}"
        lines.append(f"Recommended: --degree {plan.recommended_degree} or more{depth or ''}")
    return [*lines, f"Predictions are for {_flags(plan.degree, plan.depth)}."]


def _rounds(plan: Plan) -> list[str]:
    def row(subject: str, milestone: Milestone, *, proven: bool = True) -> str:
        typical, bound = (
            f"over {limits.MAX_ROUNDS:.0e}" if rounds is None else f"{rounds:,}"
            for rounds in (milestone.typical, milestone.bound)
        )
        share = f"{percent(milestone.wrong)} of" if milestone.wrong else "no"
        return f"{f'{share} {subject}':<38}{typical:>14}{bound if proven else 'none known':>14}"

    return [
        f"{'Rounds until':<38}{'typically':>14}{'at most':>14}",
        *(row("wrong links left", milestone) for milestone in plan.links),
        *(row("estimates wrong", m, proven=plan.algorithm != "c-colme") for m in plan.estimates),
        *(row("estimates wrong, going alone", milestone) for milestone in plan.estimates_alone),
    ]


def _size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _costs(plan: Plan) -> list[str]:
    lines = [
        f"{percent(round(plan.share_alone, 6))} of agents are left with nobody of their class."
    ]
    if plan.tree_depth:
        lines.append(
            f"{percent(TREE_SHARE)} of neighbourhoods are trees up to depth {plan.tree_depth}."
        )
    traffic = (
        f"{plan.nodes:,} node(s) send {_size(plan.bytes_a_round)} a round "
        f"({_size(plan.bytes_a_round / plan.agents)} an agent)"
    )
    if plan.bytes_a_round_settled != plan.bytes_a_round:
        traffic += f", and {_size(plan.bytes_a_round_settled)} once links are right"
    lines.append(f"{traffic}.")
    if plan.state_bytes:
        lines.append(f"The agents' tables take {_size(plan.state_bytes)} of memory in all.")
    return lines
