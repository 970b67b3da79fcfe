"""An experiment's settings. Each field is a TOML key, a flag and a keyword of the Python API."""

import hashlib
from collections.abc import Callable, Collection
from typing import Annotated, Self

from pydantic import Field
from pydantic_core import from_json

from colme.protocol import limits
from colme.protocol.values import Seconds
from colme.settings.estimates import EstimateSettings
from colme.settings.faults import LIES_FEATURE, FaultPlan
from colme.settings.graph import EdgeList
from colme.settings.groups import (
    AlgorithmSettings,
    LaunchSettings,
    LinkSettings,
    PopulationSettings,
    ScheduleSettings,
    StreamSettings,
)
from colme.settings.models import ModelSettings
from colme.settings.table import TableSettings


# pydantic lists the fields of the last base first.
class Experiment(
    LaunchSettings,
    ScheduleSettings,
    EstimateSettings,
    LinkSettings,
    ModelSettings,
    TableSettings,
    StreamSettings,
    PopulationSettings,
    AlgorithmSettings,
):
    """What a user asks for, under flat names."""


class Settings(Experiment):
    """An experiment with its defaults filled in. A live run has no `rounds`."""

    algorithm: str
    agents: Annotated[int, Field(ge=1, le=limits.MAX_AGENTS)]
    degree: Annotated[int, Field(ge=0)]
    depth: Annotated[int, Field(ge=1, le=limits.MAX_DEPTH)]
    dimensions: Annotated[int, Field(ge=1, le=limits.MAX_DIMENSIONS)]
    drift: bool
    interval: Seconds

    @property
    def told_sigma(self) -> float | None:
        """The samples' deviation, if the agents are told it."""
        return None if self.estimate_sigma else self.sigma

    @property
    def known_sigma(self) -> float | None:
        """The deviation in every summary, if all know it. The noise of --privacy adds to it."""
        return None if self.privacy else self.told_sigma

    @property
    def last_exchange(self) -> int | None:
        """Between nodes, the exchanges of --settle count on from the last round."""
        return self.rounds and self.rounds + (self.settle or 0)

    @property
    def sample_width(self) -> int:
        """The coordinates of a sample, or a model's value, features and time."""
        return self.dimensions + len(self.features) + bool(self.cycle)

    @property
    def model_digest(self) -> str:
        """Differs between two runs if what an agent has learnt in one is no use in the other."""
        shape = self.model_dump_json(include={*ModelSettings.model_fields, "options"})
        return hashlib.sha256(shape.encode()).hexdigest()[:16] if self.has_model else ""

    @property
    def fault_plan(self) -> FaultPlan:
        return FaultPlan(self.faults, self.seed, self.rounds)

    def needed_features(self) -> list[str]:
        """The later settings that a node must know to take part in this run."""
        changed = self.model_dump(include=NODE_SETTINGS, exclude_defaults=True)
        needed = [
            name
            for name in FEATURES
            if (NEEDED_WHEN[name](self) if name in NEEDED_WHEN else name in changed)
        ]
        return needed + [LIES_FEATURE] * bool(self.fault_plan.lies)

    def to_wire(self, features: Collection[str], *, everything: bool) -> str:
        """What a node with these features is sent. A plugin may read `everything`."""
        known = {*FIRST_SETTINGS, *features}
        if isinstance(self.graph, EdgeList):
            known.remove("graph")  # Large, and of a form that the first release cannot read.
        if len(self.time_columns) > 1 or self.date_order == "year-first":
            known -= {"time_column", "date_order"}  # The first release cannot read these either.
        return self.model_dump_json(include=known if everything else known & NODE_SETTINGS)

    @classmethod
    def from_wire(cls, text: str) -> Self:
        """Unknown keys are ignored: the coordinator refuses a node that lacks one that matters."""
        return cls.model_validate(
            {k: v for k, v in from_json(text).items() if k in cls.model_fields}
        )


COORDINATOR_GROUPS = (PopulationSettings, TableSettings, LaunchSettings)
NODE_SETTINGS = set(Settings.model_fields).difference(*(g.model_fields for g in COORDINATOR_GROUPS))

FIRST_SETTINGS = frozenset(
    """agent_column agents algorithm alpha change_round change_share data date_order decimal degree
    delta depth dimensions drift epsilon estimate_sigma faults grace graph interval kurtosis layout
    live mean_distribution means no_report nodes noise noise_df oracle out overwrite peer_timeout
    plugin resample rewire rounds seed shares sheet sigma spread start_timeout test time_column
    value_column warmup weighting width""".split()  # noqa: SIM905
)
"""Those of the first release, which every node knows. Its nodes fail on any other key."""

FEATURES = [name for name in Settings.model_fields if name not in FIRST_SETTINGS]
"""What a node of this version registers with."""

NEEDED_WHEN: dict[str, Callable[[Settings], bool]] = {
    "metric_column": lambda settings: settings.metric_column is not None,
}
"""A later setting in NODE_SETTINGS is needed when it is not at its default, or as stated here."""
