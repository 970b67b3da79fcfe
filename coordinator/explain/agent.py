"""Why an agent estimates what it does: whom it pools with, and whom it parted from."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from colme.coordinator.explain.explanation import (
    Coefficient,
    Event,
    Evidence,
    Explanation,
    Partner,
    Reading,
    Vector,
    Verdict,
)
from colme.coordinator.explain.sentences import Circumstances, describe_event, summarize
from colme.coordinator.store.database import Database, reading_results
from colme.coordinator.store.snapshot import RunSnapshot, read_snapshot, rows_of
from colme.estimate.models.fitted import FIGURES, MAX_VERDICTS, VERDICT, Models, record_of
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats, both_ways, find
from colme.protocol.errors import InputError
from colme.protocol.estimate import Figures, cells_of, time_text
from colme.protocol.records import EVENT_KINDS
from colme.protocol.series import Series
from colme.settings.models import ModelSettings

MAX_PARTNERS = 100
MAX_EVENTS = 200
MAX_HISTORY = 500
SUGGESTIONS = 3


def explain_results(folder: Path, name: str) -> Explanation:
    """From a run's folder, whether or not the run is over."""
    with reading_results(folder) as database:
        return explain(database, read_snapshot(database), name)


def explain(database: Database, snapshot: RunSnapshot, name: str) -> Explanation:
    row = row_of(snapshot, name)
    node, agent = int(snapshot.nodes[row]), int(snapshot.ids[row])
    records = database.records()
    record = next(record for record in records if record.node == node)
    clipped = np.array([pair for each in records for pair in each.clipped], np.int64)
    clipped = rows_of(snapshot.ids, clipped)
    settings, coordinates = database.facts.settings, database.facts.coordinates

    happened = database.events(node)
    # Events can be newer than the node's last snapshot, and would then contradict it.
    happened = happened[(happened["agent"] == agent) & (happened["round"] <= snapshot.rounds[row])]
    listed = np.sort(snapshot.listed[snapshot.listed[:, 0] == row, 1])
    if snapshot.node_links is not None:  # Its links are only a way to draw who pools.
        listed = np.setdiff1d(np.flatnonzero(snapshot.groups == snapshot.groups[row]), row)
    # An agent that is gone itself is shown as it last was.
    gone = ~snapshot.present[listed] & snapshot.present[row]
    partners = listed[~gone][:MAX_PARTNERS]
    cells = cells_of(snapshot.columns, row)
    cells |= {name: vector(each[row]) for name, each in snapshot.columns.items() if each.ndim > 1}
    explanation = Explanation(
        **dict(_partner(snapshot, row)),
        node=record.name,
        algorithm=settings["algorithm"],
        coordinates=coordinates,
        low=vector(snapshot.local_means[row] - snapshot.half_widths[row]),
        high=vector(snapshot.local_means[row] + snapshot.half_widths[row]),
        **{name: cells.pop(name) for name in Figures.model_fields},
        live_links=int(np.nan_to_num(snapshot.degrees[row]) - gone.sum()),
        group_size=int(np.count_nonzero(snapshot.groups == snapshot.groups[row])),
        columns=cells,
        clips=[snapshot.names[peer] for peer in clipped[clipped[:, 0] == row, 1]],
        clipped_by=[snapshot.names[peer] for peer in clipped[clipped[:, 1] == row, 0]],
        summary=[],
        partners=[_partner(snapshot, partner) for partner in partners.tolist()],
        events=list(_events(database, snapshot, happened[-MAX_EVENTS:], coordinates)),
        earlier_events=max(0, len(happened) - MAX_EVENTS),
        history=_history(database, snapshot, row),
    )
    circumstances = Circumstances(
        topology=database.facts.topology,
        cuts=database.facts.cuts,
        based_on=database.facts.based_on or settings["algorithm"],
        depth=settings["depth"],
        level=settings.get("level", 0.95),
        valid=" ".join(valid) if isinstance(valid := settings.get("valid"), list) else valid,
        evicted=agent in database.facts.evicted,
        node_left=record.ending == "left",
        node_missing=record.ending is None
        and (record.departed or database.facts.state != "running"),
    )
    times = database.times(node)
    for entry in (explanation, *explanation.events, *explanation.history):
        entry.time = time_text(round(times.get(entry.round, math.nan), 3)) or None
    if snapshot.node_links is not None:
        names = {record.node: record.name for record in records}
        own, named = snapshot.nodes[clipped].T
        explanation.clips = [names[other] for other in named[own == node]]
        explanation.clipped_by = [names[other] for other in own[named == node]]
        explanation.live_links = int(snapshot.live_degrees[row])
        peers = [names[other] for one, other in both_ways(snapshot.node_links) if one == node]
        circumstances = circumstances._replace(peer_nodes=peers)
    _add_model(explanation, database, snapshot, row)
    explanation.summary = summarize(explanation, circumstances)
    return explanation


def vector(values: Floats) -> Vector:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def row_of(snapshot: RunSnapshot, name: str) -> int:
    if name in snapshot.names:
        return snapshot.names.index(name)
    if not snapshot.names:
        raise InputError("this run has no agents yet")
    if similar := snapshot.search(name, SUGGESTIONS):
        advice = f"did you mean {' or '.join(map(repr, similar))}?"
    else:
        advice = f"names look like {', '.join(map(repr, snapshot.names[:SUGGESTIONS]))}"
    raise InputError(f"no agent is named {name[: limits.MAX_NAME_CHARS]!r}; {advice}")


def _partner(snapshot: RunSnapshot, row: int) -> Partner:
    return Partner(
        agent=snapshot.names[row],
        round=int(snapshot.rounds[row]),
        samples=int(np.nan_to_num(snapshot.samples[row])),
        local_mean=vector(snapshot.local_means[row]),
        estimate=vector(snapshot.estimates[row]),
    )


def _events(
    database: Database, snapshot: RunSnapshot, happened: Array, coordinates: list[str]
) -> Iterator[Event]:
    events_of = functools.cache(database.events)
    last_change: dict[int, int] = {}
    peer_rows = find(snapshot.ids, happened["peer"].astype(np.int64)).tolist()
    for event, peer_row in zip(happened, peer_rows, strict=True):
        kind, peer, evidence = EVENT_KINDS[event["kind"]], None, _evidence(event, coordinates)
        if event["peer"] != event["agent"] and peer_row >= 0:
            peer = snapshot.names[peer_row]
            if evidence is None and kind in ("cut-by-peer", "admitted"):
                theirs = events_of(int(snapshot.nodes[peer_row]))
                since = theirs[theirs["round"] >= last_change.get(peer_row, 0)]
                evidence = _evidence_of_peer(event, since, coordinates)
            last_change[peer_row] = int(event["round"])
        text = describe_event(kind, peer, evidence, name_coordinate=len(coordinates) > 1)
        yield Event.model_validate(
            {"round": int(event["round"]), "kind": kind, "peer": peer}
            | {"evidence": evidence, "text": text}
        )


def _evidence(event: np.void, coordinates: list[str], *, mirrored: bool = False) -> Evidence | None:
    if math.isnan(event["threshold"]):
        return None
    own, other = ("other", "own") if mirrored else ("own", "other")
    return Evidence(
        coordinate=coordinates[event["coordinate"]],
        own_mean=float(event[own]),
        own_samples=int(event[f"{own}_count"]),
        peer_mean=float(event[other]),
        peer_samples=int(event[f"{other}_count"]),
        threshold=float(event["threshold"]),
    )


def _evidence_of_peer(event: np.void, theirs: Array, coordinates: list[str]) -> Evidence | None:
    """Only the end that decided has the figures."""
    decision = "cut" if EVENT_KINDS[event["kind"]] == "cut-by-peer" else "admitted"
    same_link = (theirs["agent"] == event["peer"]) & (theirs["peer"] == event["agent"])
    matches = theirs[same_link & (theirs["kind"] == EVENT_KINDS.index(decision))]
    if not len(matches):
        return None
    nearest = np.abs(matches["round"].astype(np.int64) - int(event["round"])).argmin()
    return _evidence(matches[nearest], coordinates, mirrored=True)


def _history(database: Database, snapshot: RunSnapshot, row: int) -> list[Reading]:
    node, dimensions = int(snapshot.nodes[row]), snapshot.estimates.shape[1]
    place = int(np.flatnonzero(database.placement(node).agents == snapshot.ids[row])[0])
    rounds, readings = database.history(node, place, dimensions)
    past = int(np.count_nonzero(rounds < snapshot.rounds[row]))
    kept = np.linspace(0, past - 1, min(past, MAX_HISTORY - 1)).astype(np.int64)
    history = [
        Reading(
            round=round_number,
            samples=int(reading["count"]),
            local_mean=vector(reading["local_mean"]),
            estimate=vector(reading["estimate"]),
        )
        for round_number, reading in zip(rounds[kept].tolist(), readings[kept], strict=True)
    ]
    now = Reading.model_validate(_partner(snapshot, row).model_dump())
    return [*history, now] if now.round else history


def _add_model(e: Explanation, database: Database, snapshot: RunSnapshot, row: int) -> None:
    node, stored = int(snapshot.nodes[row]), database.facts.settings
    if not (records := database.models(node)):
        return
    place = int(np.flatnonzero(database.placement(node).agents == snapshot.ids[row])[0])
    settings = ModelSettings.model_validate({k: stored[k] for k in ModelSettings.model_fields})
    if "fits" in records:
        fits = np.frombuffer(records["fits"], record_of("fits", settings, 0))[place : place + 1]
        table = Models(settings, [Series(e.agent)] * len(fits), {"fits": fits}).coefficients(
            stored["level"]
        )
        e.coefficients = [
            Coefficient.model_validate(_known(dict(zip(table, cells, strict=True))))
            for cells in zip(*(column.tolist() for column in table.values()), strict=True)
        ]
    if "verdicts" in records:
        verdicts = np.frombuffer(records["verdicts"], VERDICT).reshape(-1, MAX_VERDICTS)
        mine = verdicts[place : place + 1].ravel()
        peers = find(snapshot.ids, np.nan_to_num(mine["peer"], nan=-1).astype(np.int64))
        e.verdicts = [
            Verdict.model_validate(
                _known(dict(zip(FIGURES, verdict.tolist(), strict=True)))
                | {"peer": snapshot.names[peer]}
            )
            for peer, verdict in zip(peers.tolist(), mine, strict=True)
            if peer >= 0
        ]


def _known(cells: dict[str, object]) -> dict[str, object]:
    return {
        name: None if isinstance(cell, float) and not math.isfinite(cell) else cell
        for name, cell in cells.items()
        if name != "agent"
    }
