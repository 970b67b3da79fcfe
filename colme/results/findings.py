"""How collaborating compared with going alone, in plain words."""

from collections.abc import Iterator

import numpy as np

from colme.protocol.estimate import COLUMNS, FLAGS
from colme.results.gain import fleet_in_words, to_width
from colme.results.outcome import (
    Outcome,
    Table,
    error_ratios,
    flagged,
    has_graph,
    has_tolerance,
    in_file_order,
    round_from_which,
    run_fleet,
    run_gain,
    series_names,
    settled_metrics,
    who_ran,
)
from colme.settings.models import BY_NODE
from colme.system.wording import counted, percent, rounded, some_of

GOOD_ENOUGH = 0.01
ABOUT_EQUAL = 1.05
WORTH_A_WARNING = 1.5
MOST_LOSSES = 4
# With one exchange a sample, a prior takes about this long to cross the graph.
ROUNDS_FOR_NEWS = 20
SHORT_CAVEAT = "That leaves out the exchanges after the last row, where a short table gains most."
REPLAY_CAVEAT = (
    "Each stream's whole-file mean stands in for its truth, so going alone is exact by the end of "
    "the file."
)
RESAMPLED = (
    "This was an experiment on the method: agents drew from their rows again and again, and the "
    "mean of all their rows counts as true. To estimate from the table, leave out --resample."
)
ONE_ROW = (
    "Nothing could be pooled: with one row an agent, noise cannot be told from real differences. "
    "Say how precise each row is with --error-column, --trials-column or --exposure-column."
)


def _absences(result: Outcome) -> Iterator[str]:
    missing, losses = result.summary["missing_nodes"], result.summary.get("losses", {})
    if result.summary["source"] == "live" and (running := [n for n in missing if n not in losses]):
        yield f"Still running: {some_of(running)}. To carry on, start again with this --out."
        missing = list(losses)
    if missing:
        yield f"No final word from {some_of(missing)}; their agents' rows are the last ones heard."
    for node, loss in list(losses.items())[:MOST_LOSSES]:
        yield (
            f"Node {node}, with {loss['agents']}, was lost after round {loss['round']:,}: "
            f"{loss['cause']}"
        )


def findings(result: Outcome) -> list[str]:
    summary, metrics = result.summary, settled_metrics(result)
    agents = len(result.estimates["agent"])
    lines = [
        f"Run {result.status}: {summary['settings']['algorithm']}, {who_ran(result)}, "
        f"{counted(summary['rounds'], 'round')} in {summary['wall_seconds']:.1f} s."
    ]
    if result.status != "failed":
        lines += _absences(result)
    lines += _tracked(result)
    if _has_one_row_each(result):
        return [*lines, ONE_ROW]
    if liars := int(np.sum(result.estimates.get("liar", 0))):
        agents -= liars
        honest = counted(agents, "honest agent")
        lines.append(f"{counted(liars, 'agent')} lied, so the errors are those of the {honest}.")
    known = np.isfinite(metrics["mse"]) & np.isfinite(metrics["mse_local"])
    # In file order the truth is each agent's own mean, which flatters going alone in any round.
    is_scored = bool(known.any()) and not in_file_order(result)
    scored = {name: column[known] for name, column in metrics.items()}
    if len(known) and not known[-1] and np.isfinite(metrics["mse_local"][-1]):
        lines.append(
            f"From round {round_from_which(metrics['round'], ~known):,} some estimates were NaN or "
            f"infinite. At the end {percent(metrics['wrong_estimates'][-1])} were wrong, against "
            f"{percent(metrics['wrong_estimates_local'][-1])} alone."
        )
    elif is_scored:
        lines += _comparison(result, scored, agents)
    is_resampled = summary["source"] == "data" and summary["settings"]["resample"]
    if is_resampled:
        lines += _against_the_truth(result)
    lines += fleet_in_words(run_fleet(result), summary["settings"].get("level", 0))
    recovered = is_scored and scored["mse"][-1] < scored["mse_local"][-1]
    lines += filter(None, (_gain(result, recovered=recovered), _set_aside(result), *_flags(result)))
    has_agents = len(result.estimates["agent"]) > 0  # A live run may have forgotten them all.
    by_node = summary["source"] == "live" and summary["settings"]["algorithm"] in BY_NODE
    has_links = not by_node and (has_graph(result) or metrics["live_links"].any())
    if has_agents and len(metrics["round"]) and has_links:
        lines.append(_links(result, metrics))
    return [*lines, RESAMPLED] if is_resampled else lines


def _tracked(result: Outcome) -> Iterator[str]:
    for metric, steps in result.summary.get("steps", {}).items():
        yield f"Tracked {metric or 'the readings'} in {steps}."
    table = result.estimates
    if len(rows := np.flatnonzero(np.isfinite(table.get("now", ())))):
        names, widths = series_names(result), table["now_high"] - table["now_low"]
        levels = [f"{names[row]} {to_width(table['now'][row], widths[row])}" for row in rows]
        yield f"Now: {some_of(levels)}. The figures that follow are of long-run means."


def _has_one_row_each(result: Outcome) -> bool:
    """And nothing else that says how large the noise is, such as a model or a given σ."""
    settings = result.summary["settings"]
    told = ("sigma", "model", "error_column", "trials_column", "exposure_column")
    return result.summary.get("most_rows") == 1 and not any(map(settings.get, told))


def _gain(result: Outcome, *, recovered: bool) -> str | None:
    """A run has `recovered` if it is known to have ended better than going alone."""
    if result.summary.get("topology") == "none":
        return None
    settings, gain = result.summary["settings"], run_gain(result)
    # Settled means are scored by themselves, so no early round counts against them.
    is_model = settings.get("features") or settings.get("cycle")
    words = gain.in_words(recovered=recovered and (bool(is_model) or not settings.get("settle")))
    is_short = is_model and settings.get("settle") and result.summary["rounds"] <= ROUNDS_FOR_NEWS
    return f"{words} {SHORT_CAVEAT}" if words and is_short and not gain.is_helping else words


def _against_the_truth(result: Outcome) -> Iterator[str]:
    """How the intervals fared, and one agent as an example."""
    table, names = result.estimates, ("local_mean", "estimate", "pooled_low", "pooled_high")
    if not all(name in table for name in (*names, "true_mean")):
        return
    (alone, together, low, high), truth = (table[name] for name in names), table["true_mean"]
    if not len(rows := np.flatnonzero(np.isfinite(alone + together + truth) & (high > low))):
        return
    held = np.count_nonzero(((low <= truth) & (truth <= high))[rows])
    level = percent(result.summary["settings"]["level"])
    yield f"{held:,} of the {len(rows):,} intervals hold the true mean; they aim at {level}."
    row = rows[np.argmax(np.abs(together - alone)[rows] / (high - low)[rows])]
    name = series_names(result)[row]
    own, pooled, least, most, true = (
        to_width(column[row], high[row] - low[row])
        for column in (alone, together, low, high, truth)
    )
    yield (
        f"{name} moved most: {own} alone, {pooled} together ({least} to {most}), and {true} in "
        "truth."
    )


def _set_aside(result: Outcome) -> str | None:
    counts = result.estimates.get("set_aside", np.zeros(0, np.int64))
    if not (total := int(counts.sum())):
        return None
    return (
        f"{counted(total, 'sample')} {'was' if total == 1 else 'were'} set aside, by "
        f"{some_of(series_names(result)[counts > 0].tolist())}."
    )


def _flags(result: Outcome) -> Iterator[str]:
    names = series_names(result)
    for flag in FLAGS:
        if flag != "glitches" and (raised := names[flagged(result, flag)].tolist()):
            remedy = COLUMNS[flag].text.partition("; ")[2]
            yield f"Flagged as {flag}: {some_of(raised)}{f'; {remedy}' if remedy else '.'}"
    if slow := names[result.estimates.get("correlated", np.zeros(len(names), bool))].tolist():
        yield f"Intervals are wider where samples are correlated in time: {some_of(slow)}."


def _ratio_words(ours: float, alone: float) -> str:
    if ours * ABOUT_EQUAL < alone:
        factor = f" ({rounded(alone / ours)} times less)" if ours else ""
        return f"better than going alone{factor}"
    if alone * ABOUT_EQUAL < ours:
        factor = f" ({rounded(ours / alone)} times more)" if alone else ""
        return f"worse than going alone{factor}"
    return "about the same as going alone"


def _comparison(result: Outcome, metrics: Table, agents: int) -> list[str]:
    rounds, wrong, alone = (
        metrics[name] for name in ("round", "wrong_estimates", "wrong_estimates_local")
    )
    heard = metrics["agents"][-1]
    among = f", among the {counted(heard, 'agent')} heard from" if heard < agents else ""
    error, error_alone = float(metrics["mse"][-1]), float(metrics["mse_local"][-1])
    lines = [
        f"At round {rounds[-1]:,} the squared error was {rounded(error)} together and "
        f"{rounded(error_alone)} alone{among}: {_ratio_words(error, error_alone)}."
    ]
    if not has_tolerance(result):
        return lines
    epsilon = result.summary["settings"]["epsilon"]
    lines.append(
        f"{percent(wrong[-1])} of estimates were off by over {epsilon:g}, against "
        f"{percent(alone[-1])} alone."
    )
    if (ours := round_from_which(rounds, wrong <= GOOD_ENOUGH)) is not None:
        theirs = round_from_which(rounds, alone <= GOOD_ENOUGH)
        lines.append(
            f"At most {percent(GOOD_ENOUGH)} were wrong from round {ours:,}; going alone "
            + ("never got there in this run." if theirs is None else f"took until {theirs:,}.")
        )
    ratios = np.nan_to_num(error_ratios(metrics))
    better = round_from_which(rounds, metrics["mse"] <= metrics["mse_local"])
    if better and ratios.max() > WORTH_A_WARNING:
        lines.append(
            f"Pooling did harm before round {better:,}: up to {rounded(ratios.max())} times "
            "the error of going alone."
        )
    return lines


def _links(result: Outcome, metrics: Table) -> str:
    live = result.links["live"].sum() if has_graph(result) else metrics["live_links"][-1]
    groups = counted(len(np.unique(result.estimates["group"])), "group")
    line = f"{counted(live, 'link')} {'is' if live == 1 else 'are'} live, in {groups}"
    wrong, lost = metrics["wrong_links"][-1], metrics["lost_links"][-1]
    # Links to the dead are never tested, and newcomers bring links that the start did not have.
    if np.isnan(wrong) or wrong > 1 or result.status == "degraded":
        return f"{line}."
    if wrong == 1 and not lost:
        return f"{line}; none has been cut."
    losses = f"{counted(lost, 'right one')} {'was' if lost == 1 else 'were'} lost"
    if not metrics["wrong_links"].any():
        return f"{line}; none joined different means, and {losses}."
    return f"{line}; {percent(wrong)} of the wrong links remain, and {losses}."
