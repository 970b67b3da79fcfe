"""How a run stands, as /api/status, the progress display and `colme status` show it."""

import math
from collections import Counter

import numpy as np

from colme.coordinator.run.member import Member
from colme.coordinator.run.run import Run
from colme.coordinator.run.standing import Clipped, NodeStatus, Status
from colme.coordinator.store.tables import metrics_table
from colme.system.wording import natural_order, some_of

MOST_TROUBLES = 3
MOST_CLIPPED = 100
# A gap of a reading or two is no trouble.
TROUBLING_SKIPPED_LINES = 3


def status_of(run: Run, now: float) -> Status:
    known = run.members | run.roster.absent
    members, listed = run.members.values(), [known[n] for n in sorted(known, key=natural_order)]
    present = [m for m in members if m.has_results or (m.connected and m.record.ending is None)]
    responsive = [m for m in present if m.has_results or m.health == "alive"]
    counted = responsive or members
    reported = min((m.record.metrics_through for m in counted if m.record.hosted), default=0)
    reached = min((member.record.round for member in counted), default=0)
    database, is_live = run.database, run.settings.schedule.live
    row = metrics_table(
        run.job, database.timeline(1)[1] if is_live else database.totals([reported])
    )
    gain, fleet = run.learnt()
    return Status(
        state=run.state,
        round=reached if responsive or run.mode.has_last_round else run.roster.furthest_round,
        agents=sum(member.record.hosted for member in present if member.health != "dead"),
        has_metrics=any(member.metrics.any() for member in listed),
        expected_agents=run.settings.method.agents,
        rounds=run.settings.method.rounds,
        algorithm=run.settings.method.algorithm,
        live=run.settings.schedule.live,
        in_file_order=run.mode.source == "data" and not run.settings.stream.resample,
        detail=_detail(run, listed),
        metrics={
            name: float(column[0]) if math.isfinite(column[0]) else None
            for name, column in row.items()
            if len(column)
        },
        gain=gain,
        fleet=fleet,
        clipped=_clipped(run, present),
        nodes=[_node_status(member, run, now) for member in listed],
    )


def _clipped(run: Run, witnesses: list[Member]) -> list[Clipped]:
    votes = Counter(peer for member in witnesses for _, peer in member.record.clipped)
    named = dict(votes.most_common(MOST_CLIPPED))
    found = []
    for member in run.members.values() if named else ():
        if len(rows := np.flatnonzero(np.isin(member.agents, list(named)))):
            series = run.database.placement(member.record.node).series
            for row in rows:
                # Where nodes gossip, the message is the node's, and so is the name to evict.
                name = member.name if run.settings.by_node else series[row].label
                found.append(Clipped(agent=name, node=member.name, by=named[member.agents[row]]))
    return sorted(found, key=lambda each: (-each.by, natural_order(each.agent)))


def _detail(run: Run, members: list[Member]) -> str:
    if run.state == "waiting":
        return run.waiting_for()
    if not (run.mode.waits_for_agents or members):
        return "waiting for the first node"
    dead = [member.name for member in members if member.health == "dead"]
    if dead:
        return f"dead: {some_of(dead)}"
    if members and run.settings.schedule.live and all(member.is_dial_only for member in members):
        return "every node is dial-only; start one that listens"
    if (tracked := min((member.tracked for member in members), default=1)) < 1 and not run.is_over:
        return f"tracked {math.floor(100 * tracked)}% of the steps"
    at_last_round = run.roster.furthest_round == run.settings.method.rounds
    return "settling" if run.settings.estimates.settle and at_last_round and not run.is_over else ""


def _node_status(member: Member, run: Run, now: float) -> NodeStatus:
    roster = run.roster
    record, silence = member.record, max(0.0, now - member.heard_at)
    evicted = len(roster.evicted.intersection(member.agents.tolist())) if roster.evicted else 0
    notes = [_trouble(member, silence), f"{evicted:,} evicted" if evicted else ""]
    return NodeStatus(
        name=record.name,
        agents=record.hosted,
        state="left" if record.ending == "left" else member.health,
        finished=member.has_results,
        evicted=evicted,
        round=record.round,
        # A node that gossips runs no round without news, and is not behind for that.
        lag=0 if run.settings.by_node else roster.furthest_round - record.round,
        address="dial-only" if member.is_dial_only else record.address,
        silent_seconds=round(silence, 1),
        messages=record.messages,
        bytes=record.sent_bytes,
        peers=member.troubled_peers,
        unreachable=member.unreachable,
        waiting_for=member.waiting_for,
        trouble="; ".join(filter(None, notes)),
    )


def _trouble(member: Member, silence: float) -> str:
    if member.record.ending:
        return ""
    if member.health != "alive":
        return f"silent for {silence:.0f} s"
    troubled = [
        (peer, health) for peer, health in member.troubled_peers.items() if health != "left"
    ]
    words = [
        f"sees {peer} as {health}" + (f" ({why})" if (why := member.unreachable.get(peer)) else "")
        for peer, health in troubled[:MOST_TROUBLES]
    ]
    if more := len(troubled) - len(words):
        words.append(f"and {more} more")
    if member.skipped_lines >= TROUBLING_SKIPPED_LINES:
        words.append(f"skipped its last {member.skipped_lines:,} lines of input; see its log")
    return "; ".join(words)
