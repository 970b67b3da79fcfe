"""What a run with --features or --cycle must get right before it starts."""

from collections.abc import Iterator

import numpy as np

from colme.data.streams import Streams
from colme.estimate.models.design import INTERCEPT, OTHER, Design
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.traits import Traits
from colme.protocol.values import flag_for
from colme.settings import Experiment, Settings
from colme.settings.models import REGRESSIONS


def model_conflicts(e: Experiment, algorithm: str, traits: Traits, replay: bool) -> Iterator[str]:
    if stray := [name for name in e.categories if name not in e.features]:
        yield f"--categories names {stray[0]!r}, which is not among --features"
    if not e.has_model:
        if e.model or traits.takes_rows:
            yield f"the model {e.model or algorithm} needs --features or --cycle to learn from"
        return
    asked = "--features" if e.features else "--cycle"
    if not traits.takes_rows:
        yield f"{algorithm} estimates means, so it cannot work with {asked}; drop --algorithm"
    if e.model and algorithm != REGRESSIONS.get(e.model, e.model):
        yield f"--model {e.model} and --algorithm {algorithm} differ; drop --algorithm"
    if not (replay or e.live):
        yield f"{asked} needs --data FILE or --live"
    for name in ("rewire", "sigma"):
        if getattr(e, name):
            yield f"{flag_for(name)} is for means, and cannot work with {asked}; drop it"
    if len(e.value_column) > 1 or (e.dimensions or 1) > 1:
        yield f"with {asked} a row has one value; give one --value-column, and no --dimensions"
    if e.live and (bare := [name for name, levels in e.categories.items() if not levels]):
        yield f"a live run must be told the categories, as in --categories {bare[0]}=A,B,C"


def filled_model(e: Experiment, algorithm: str, streams: Streams | None) -> dict[str, object]:
    """The model's name, and the categories, so that they mean the same on all nodes."""
    if not e.has_model:
        return {}
    live = {name: tuple(dict.fromkeys((*levels, OTHER))) for name, levels in e.categories.items()}
    model = {behind: name for name, behind in REGRESSIONS.items()}.get(algorithm, algorithm)
    return {"model": model, "categories": streams.categories if streams else live}


def check_model(settings: Settings, streams: Streams | None) -> list[str]:
    """Returns warnings for the user."""
    if not settings.has_model:
        return []
    design, is_regression = Design(settings), settings.model in REGRESSIONS
    terms = [INTERCEPT, *design.terms]
    most = limits.MAX_COEFFICIENTS if is_regression else limits.MAX_LEARNER_TERMS
    if len(terms) > most:
        sizes = ", ".join(f"{name} has {len(v)}" for name, v in settings.categories.items())
        raise InputError(
            f"the model has {len(terms):,} coefficients, and the limit is {most:,}; use fewer "
            f"features{f' or categories ({sizes})' if sizes else ''}"
            f"{', or a colme.Learner' if is_regression else ''}"
        )
    if len(set(terms)) < len(terms):
        raise InputError(f"two terms are called {max(terms, key=terms.count)!r}; rename a feature")
    if not streams or not is_regression:
        return []
    if settings.model == "logistic" and (odd := ~np.isin(streams.values[:, 0], (0, 1))).any():
        agent = streams.names[np.searchsorted(streams.offsets, odd.argmax(), "right") - 1]
        raise InputError(
            f"--model logistic needs values of 0 or 1, and {agent} has "
            f"{streams.values[odd.argmax(), 0]:g}"
        )
    assert streams.rows is not None
    columns = zip(settings.features, streams.rows.T, strict=False)
    return [
        f"The feature {name!r} is the same in every row, so nothing is learnt from it."
        for name, column in columns
        if (column == column[0]).all()
    ]
