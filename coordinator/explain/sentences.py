"""An agent's explanation in sentences, which the command line and the dashboard share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from colme.coordinator.explain.explanation import Evidence, Explanation, Vector
from colme.protocol.estimate import COLUMNS
from colme.protocol.traits import Topology
from colme.system.wording import counted, some_of

LEAST_DIGITS = 4
MOST_DIGITS = 15
MOST_COORDINATES = 8
LEVELS = ("now", "now_low", "now_high", "expected")
BY_PRIOR = ("eb-colme", "mix-colme")


class Circumstances(NamedTuple):
    topology: Topology
    cuts: bool
    based_on: str
    """The nearest built-in algorithm, or else the algorithm itself."""
    depth: int
    level: float
    valid: str | None
    evicted: bool
    node_left: bool
    node_missing: bool
    peer_nodes: list[str] | None = None
    """Where nodes gossip, those that its own does with."""


def digits_for(*values: float | None) -> int:
    """Enough to show how these values differ, even if they are all near a billion."""
    known = [value for value in values if value is not None]
    if len(set(known)) < 2:
        return LEAST_DIGITS
    shared = math.floor(math.log10(max(map(abs, known)) / (max(known) - min(known))))
    return min(LEAST_DIGITS + max(shared, 0), MOST_DIGITS)


def digits_of(explanation: Explanation) -> list[int]:
    """For each coordinate."""
    readings = (explanation, *explanation.partners, *explanation.history)
    vectors = [vector for one in readings for vector in (one.local_mean, one.estimate)]
    return [digits_for(*coordinate) for coordinate in zip(*vectors, strict=True)]


def show(values: Vector, digits: list[int]) -> str:
    texts = [
        "?" if value is None else f"{value:.{shown}g}"
        for value, shown in zip(values, digits, strict=True)
    ]
    if len(texts) > MOST_COORDINATES:
        texts[MOST_COORDINATES:] = ["..."]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def summarize(explanation: Explanation, circumstances: Circumstances) -> list[str]:
    if not explanation.round:
        return [f"Node {explanation.node} has not reported on {explanation.agent}."]
    lines = [
        *_present(explanation),
        _standing(explanation, circumstances.level),
        *_shares(explanation),
    ]
    if epsilon := next(iter(_known(explanation, "privacy")), None):
        lines.append(
            f"With --privacy {epsilon:g}, these figures come from the noisy sums that it has "
            "released. Only its node has the exact ones."
        )
    if explanation.columns.get("blurred"):
        lines.append(COLUMNS["blurred"].text)
    marks = [*explanation.flags, *["correlated"] * explanation.correlated]
    lines += [COLUMNS[mark].text for mark in marks if mark != "glitches"]
    if explanation.set_aside:
        lines.append(_set_aside(explanation.set_aside, circumstances))
    lines.append(_pooling(explanation, circumstances))
    if of_model := list(_model_sentences(explanation)):
        lines += of_model
    elif circumstances.topology == "graph":
        lines.append(_cutting(explanation, circumstances))
    if explanation.clips:
        lines.append(
            f"Again and again it clips the messages of {some_of(explanation.clips)}, which are far "
            "from what an honest agent would send."
        )
    if explanation.clipped_by:
        lines.append(
            f"Its own messages are clipped again and again by {some_of(explanation.clipped_by)}, "
            "so they may be false."
        )
    if figures := [
        f"{name} {show(cell, [digits_for(*cell)] * len(cell)) if isinstance(cell, list) else cell}"
        for name, cell in explanation.columns.items()
        if name not in ("own_share", "privacy", "blurred", "last_time", *LEVELS)
        and (_known(explanation, name) if isinstance(cell, list) else cell)
    ]:
        lines.append(f"The algorithm also gives {', '.join(figures)}.")
    if circumstances.evicted:
        lines.append("An operator evicted it; colme reset links it again.")
    if circumstances.node_left or circumstances.node_missing:
        fate = "left" if circumstances.node_left else "gave no final word"
        lines.append(f"Node {explanation.node} {fate}, so these are the last figures heard.")
    return lines


def _known(e: Explanation, column: str) -> list[float]:
    cell = e.columns.get(column)
    return [value for value in cell if value is not None] if isinstance(cell, list) else []


def _present(e: Explanation) -> Iterator[str]:
    if len(levels := [value for name in LEVELS for value in _known(e, name)]) == len(LEVELS):
        now, low, high, expected = (f"{value:.{digits_for(*levels)}g}" for value in levels)
        yield f"Its level now is {now} ({low} to {high}); its past and its peers imply {expected}."
    if last := e.columns.get("last_time"):
        yield f"Its last reading is of {last}."


def _standing(e: Explanation, level: float) -> str:
    digits = digits_of(e)
    known = any(value is not None for value in e.estimate)
    estimates = f"estimates {show(e.estimate, digits)}" if known else "has no estimate"
    is_bounded = known and None not in (*e.pooled_low, *e.pooled_high)
    if is_bounded:
        ends = f"{show(e.pooled_low, digits)} to {show(e.pooled_high, digits)}"
        estimates += f", with a {100 * level:g}% interval of {ends}"
    start = f"At {e.when}, {e.agent} {estimates}."
    if not e.samples:
        return f"{start} It has no samples of its own."
    own = (
        f"{start} Its own mean is {show(e.local_mean, digits)}, from {counted(e.samples, 'sample')}"
    )
    if is_bounded:
        return f"{own}."
    if None in e.low:
        return f"{own}: too few to bound the true mean."
    return (
        f"{own}, which put the true mean between {show(e.low, digits)} and {show(e.high, digits)}."
    )


def _shares(e: Explanation) -> list[str]:
    """How much of the estimate is the agent's own, where the algorithm says."""
    shares = _known(e, "own_share")
    if not shares or None in e.estimate:
        return []
    if not e.samples:
        return ["The estimate is all the fleet's: it is where the other agents' means lie."]
    least, most = (round(100 * end(shares)) for end in (min, max))
    if least == 100:
        return ["The estimate is all its own: the fleet adds nothing to it."]
    own = f"{least}%" if least == most else f"{least}% to {most}%, by coordinate,"
    rest = f"{100 - least}%" if least == most else "the rest"
    return [f"The estimate is {own} its own mean, and {rest} what it learnt from the fleet."]


def _set_aside(count: int, circumstances: Circumstances) -> str:
    why = [f"outside --valid {circumstances.valid}"] if circumstances.valid else []
    if circumstances.based_on == "mix-colme" or not why:
        why.append("too far from its other samples")
    return f"It set aside {counted(count, 'sample')} as {' or '.join(why)}."


def _pooling(e: Explanation, circumstances: Circumstances) -> str:
    if circumstances.topology == "none":
        return f"With {e.algorithm} it pools with nobody, so it has no links to cut."
    if circumstances.topology == "everyone":
        return (
            f"{e.algorithm} has no links: an agent asks the others in turn, and drops those whose "
            f"means prove different. This one pools with {counted(e.live_links, 'other agent')}. "
            "When and why it dropped each of the rest is not recorded."
        )
    if not e.live_links:
        return "It has no live link, so it estimates alone."
    if (peers := circumstances.peer_nodes) is not None:
        return (
            f"It pools with {counted(e.group_size - 1, 'other agent')}. Node {e.node} adds up its "
            f"own agents' terms, and gossips with {some_of(peers) if peers else 'no other node'}."
        )
    neighbours = counted(e.live_links, "neighbour")
    if not circumstances.cuts:
        return f"It exchanges messages with {neighbours}."
    beyond = ""
    if e.group_size > e.live_links + 1:
        by_hops = circumstances.based_on == "b-colme"
        hops = f" up to {circumstances.depth} links away" if by_hops else ""
        reach = "" if hops and circumstances.depth == 1 else f" and through them with agents{hops},"
        beyond = f",{reach} in a group of {e.group_size:,}"
    return f"It pools with {neighbours}{beyond}."


def _model_sentences(e: Explanation) -> Iterator[str]:
    """In place of those on cut links."""
    if e.coefficients:
        yield (
            "Its neighbours pass on how coefficients vary across the fleet, and it weighs that "
            "against its own rows. The estimate is its model's mean over those rows."
        )
    if e.verdicts:
        alike = sum(bool(verdict.weight) for verdict in e.verdicts)
        yield (
            f"In the last round it averaged its model with {alike} of "
            f"{counted(len(e.verdicts), 'neighbour')}. The excess is how much more loss two "
            "agents' models, trained alone, have on each other's rows than on their own unseen "
            "rows. Pooled loss is that of the neighbour's pooled model on this agent's rows."
        )


def _cutting(e: Explanation, circumstances: Circumstances) -> str:
    if circumstances.based_on in BY_PRIOR:
        return (
            f"{e.algorithm} cuts no links, so a link does not mean that two agents are alike. They "
            "pass on where the true means lie, and each agent weighs that against its own samples."
        )
    if not circumstances.cuts:
        return f"{e.algorithm} cuts no links, so a link does not mean that two agents are alike."
    cuts = sum(event.kind in ("cut", "cut-by-peer") for event in e.events)
    if e.earlier_events:
        return f"Its last {len(e.events)} events include {counted(cuts, 'cut')}."
    if not cuts:
        return "None of its links has been cut."
    return f"{counted(cuts, 'link')} {'was' if cuts == 1 else 'were'} cut."


def describe_event(
    kind: str, peer: str | None, evidence: Evidence | None, *, name_coordinate: bool
) -> str:
    peer = peer or "an unknown agent"
    what = {
        "cut": f"Cut the link to {peer}",
        "cut-by-peer": f"{peer} cut the link",
        "admitted": f"Took {peer} as a new partner",
        "claimed": f"Took up the link that {peer} still held after a fault",
        "revived": f"Restored the link to {peer}, because one of the two started afresh",
        "drift": "Noticed that its mean had changed, and forgot its samples",
        "reset": "Was reset by an operator, and forgot its samples",
    }[kind]
    if evidence is None:
        return f"{what}."
    own, other, limit = evidence.own_mean, evidence.peer_mean, evidence.threshold
    digits, gap = digits_for(own, other), abs(own - other)
    # A cut comes as soon as the gap passes the limit, so the two are nearly equal.
    close = digits_for(gap, limit) - 1
    return (
        f"{what}: {f'in coordinate {evidence.coordinate}, ' if name_coordinate else ''}own mean "
        f"{own:.{digits}g} ({counted(evidence.own_samples, 'sample')}) against {other:.{digits}g} "
        f"({evidence.peer_samples:,}), a gap of {gap:.{close}g}, "
        f"{'within' if kind == 'admitted' else 'over'} the limit of {limit:.{close}g}."
    )
