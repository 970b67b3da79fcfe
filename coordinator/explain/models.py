"""What there is to say of an agent that learns a model."""

import math
from collections.abc import Iterator

import numpy as np

from colme.coordinator.explain.explanation import Coefficient, Explanation, Verdict
from colme.coordinator.store.database import Database
from colme.coordinator.store.snapshot import RunSnapshot
from colme.estimate.models.stored import FIGURES, MAX_VERDICTS, VERDICT, Models, record_of
from colme.protocol.arrays import find
from colme.settings.models import ModelSettings
from colme.system.wording import counted


def add_model(e: Explanation, database: Database, snapshot: RunSnapshot, row: int) -> None:
    node, stored = int(snapshot.nodes[row]), database.facts.settings
    if not (records := database.models(node)):
        return
    place = int(np.flatnonzero(database.placement(node).agents == snapshot.ids[row])[0])
    settings = ModelSettings.model_validate({k: stored[k] for k in ModelSettings.model_fields})
    if "fits" in records:
        fits = np.frombuffer(records["fits"], record_of("fits", settings, 0))[place : place + 1]
        table = Models(settings, [e.agent] * len(fits), {"fits": fits}).coefficients(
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


def model_sentences(e: Explanation) -> Iterator[str]:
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
