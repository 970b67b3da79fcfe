"""An experiment's settings. Each field is a TOML key, a flag and a keyword of the Python API."""

import hashlib
from typing import Annotated, Self

from pydantic import Field
from pydantic_core import from_json

from colme.protocol import limits
from colme.protocol.values import Seconds
from colme.settings.estimates import EstimateSettings
from colme.settings.faults import FaultPlan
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
    robust: bool = False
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
    def blurs(self) -> bool:
        """Whether a family's peers hear only blurred releases."""
        return self.live if self.release is None else self.release == "blurred"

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

    def to_wire(self, *, everything: bool) -> str:
        """What a node is sent. A plugin may read `everything`, but for a graph's many edges."""
        large = {"graph"} if isinstance(self.graph, EdgeList) else None
        return self.model_dump_json(include=None if everything else NODE_SETTINGS, exclude=large)

    @classmethod
    def from_wire(cls, text: str) -> Self:
        """Unknown keys are ignored, since stored runs may hold settings that are gone."""
        return cls.model_validate(
            {k: v for k, v in from_json(text).items() if k in cls.model_fields}
        )


COORDINATOR_GROUPS = (PopulationSettings, TableSettings, LaunchSettings)
NODE_SETTINGS = set(Settings.model_fields).difference(*(g.model_fields for g in COORDINATOR_GROUPS))
