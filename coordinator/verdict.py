"""How collaborating compared with going alone, in plain words."""

import numpy as np

from colme.coordinator.result import Result
from colme.coordinator.wording import percent, some_of
from colme.protocol.arrays import Bools, Floats, Ints

GOOD_ENOUGH = 0.01
ABOUT_EQUAL = 1.05


def round_from_which(rounds: Ints, holds: Bools) -> int | None:
    """The first round of the final stretch in which something holds."""
    if not len(holds) or not holds[-1]:
        return None
    failures = np.flatnonzero(~holds)
    return int(rounds[failures[-1] + 1 if len(failures) else 0])


def verdict(result: Result) -> list[str]:
    summary, agents = result.summary, len(result.estimates["agent"])
    settings = summary["settings"]
    lines = [
        f"Run {result.status}: {settings['algorithm']}, {agents:,} agent(s), "
        f"{summary['rounds']:,} rounds in {summary['wall_seconds']:.1f} s."
    ]
    if summary["missing_nodes"] and summary["status"] != "failed":
        lines.append(
            f"No final word from {some_of(summary['missing_nodes'])}; their agents' rows are the "
            "last ones heard."
        )
    if len(result.metrics["round"]) and summary["source"] != "live":
        in_order = summary["source"] == "data" and not settings["resample"]
        lines += _replay_comparison(result) if in_order else _comparison(result)
    if len(result.metrics["round"]) and len(result.links["a"]):
        lines.append(_links(result))
    return lines


def _ratio_words(ours: float, alone: float) -> str:
    if ours * ABOUT_EQUAL < alone:
        return "better than going alone" + (f" ({alone / ours:.3g} times less)" if ours else "")
    if alone * ABOUT_EQUAL < ours:
        return "worse than going alone" + (f" ({ours / alone:.3g} times more)" if alone else "")
    return "about the same as going alone"


def _error_at(result: Result, row: int) -> str:
    ours, alone = result.metrics["mse"][row], result.metrics["mse_local"][row]
    return (
        f"At round {result.metrics['round'][row]:,} the squared error was {ours:.3g} together and "
        f"{alone:.3g} alone: {_ratio_words(ours, alone)}."
    )


def _comparison(result: Result) -> list[str]:
    metrics, epsilon = result.metrics, result.summary["settings"]["epsilon"]
    rounds, wrong, alone = (
        metrics[n] for n in ("round", "wrong_estimates", "wrong_estimates_local")
    )
    lines = [
        _error_at(result, -1),
        f"{percent(wrong[-1])} of estimates were off by over {epsilon:g}, against "
        f"{percent(alone[-1])} alone.",
    ]
    if (ours := round_from_which(rounds, wrong <= GOOD_ENOUGH)) is not None:
        theirs = round_from_which(rounds, alone <= GOOD_ENOUGH)
        lines.append(
            f"At most {percent(GOOD_ENOUGH)} were wrong from round {ours:,}; going alone "
            + ("never got there in this run." if theirs is None else f"took until {theirs:,}.")
        )
    ratio: Floats = metrics["mse"] / np.maximum(metrics["mse_local"], np.finfo(float).tiny ** 0.5)
    better = round_from_which(rounds, ratio <= 1)
    if better and ratio.max() > 1.5:
        lines.append(
            f"Collaborating did harm before round {better:,}: up to {ratio.max():.3g} times the "
            "error of going alone."
        )
    return lines


def _replay_comparison(result: Result) -> list[str]:
    rows = len(result.metrics["round"])
    chosen = sorted({min(20, (rows + 3) // 4) - 1, min(100, (rows + 1) // 2) - 1, rows - 1})
    return [
        *(_error_at(result, row) for row in chosen),
        "Each stream's whole-file mean stands in for its truth, so going alone is exact by the end "
        "of the file; --resample compares fairly.",
    ]


def _links(result: Result) -> str:
    metrics, groups = result.metrics, len(np.unique(result.estimates["group"]))
    line = f"{metrics['live_links'][-1]:,} links are live, in {groups:,} group(s)"
    if np.isnan(metrics["wrong_links"][-1]):
        return f"{line}."
    return (
        f"{line}; {percent(metrics['wrong_links'][-1])} of the wrong links remain, and "
        f"{metrics['lost_links'][-1]:,.0f} right ones were lost."
    )
