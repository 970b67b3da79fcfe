"""An experiment's settings: flat as users write them, and in groups once they are filled in.

Each field of a group is a TOML key, a flag and a keyword of the Python API.
"""

import copy
import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self, get_type_hints

from pydantic import Field
from pydantic_core import from_json, to_json

from colme.protocol import limits
from colme.protocol.pacing import rows_through
from colme.protocol.values import Options, Seconds
from colme.settings.faults import FaultPlan
from colme.settings.groups import (
    AlgorithmSettings,
    EdgeList,
    EstimateSettings,
    LaunchSettings,
    LinkSettings,
    PopulationSettings,
    ScheduleSettings,
    StreamSettings,
)
from colme.settings.models import BY_NODE, ModelSettings
from colme.settings.table import TableSettings
from colme.settings.tracking import TrackingSettings


# pydantic lists the fields of the last base first.
class Experiment(
    LaunchSettings,
    ScheduleSettings,
    TrackingSettings,
    EstimateSettings,
    LinkSettings,
    ModelSettings,
    TableSettings,
    StreamSettings,
    PopulationSettings,
    AlgorithmSettings,
):
    """What a user asks for, under flat names."""


class Method(AlgorithmSettings):
    algorithm: str = "local"
    agents: Annotated[int, Field(ge=1, le=limits.MAX_AGENTS)] = 1
    degree: Annotated[int, Field(ge=0)] = 0
    depth: Annotated[int, Field(ge=1, le=limits.MAX_DEPTH)] = 1


class Linking(LinkSettings):
    drift: bool = False
    robust: bool = False


class Timing(ScheduleSettings):
    dimensions: Annotated[int, Field(ge=1, le=limits.MAX_DIMENSIONS)] = 1
    interval: Seconds = 0.0


@dataclass(frozen=True, init=False)
class Settings:
    """An experiment with its defaults filled in. A live run has no `rounds`."""

    method: Method
    population: PopulationSettings
    stream: StreamSettings
    table: TableSettings
    learning: ModelSettings
    links: Linking
    estimates: EstimateSettings
    tracking: TrackingSettings
    schedule: Timing
    launch: LaunchSettings

    def __init__(self, **flat: Any) -> None:
        values = _by_group(flat)
        for group, model in GROUPS.items():
            vars(self)[group] = model.model_validate(values.get(group, {}))

    def but(self, **flat: Any) -> Self:
        """A copy with other values, which are taken as they are."""
        changed = copy.copy(self)
        for group, values in _by_group(flat).items():
            vars(changed)[group] = getattr(self, group).model_copy(update=values)
        return changed

    def flat(self, *groups: str, **how: Any) -> dict[str, Any]:
        """These groups or all, in JSON's types, as summary.json has them."""
        dumps = (getattr(self, group).model_dump(mode="json", **how) for group in groups or GROUPS)
        return {name: value for dump in dumps for name, value in dump.items()}

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Plugins read settings by their flat names."""
            if name not in _READ_FROM:
                raise AttributeError(f"there is no setting {name!r}")
            return getattr(getattr(self, _READ_FROM[name]), name)

    @property
    def dimensions(self) -> int:
        return self.schedule.dimensions

    @property
    def told_sigma(self) -> float | None:
        """The samples' deviation, if the agents are told it."""
        return None if self.method.estimate_sigma else self.method.sigma

    @property
    def known_sigma(self) -> float | None:
        """The deviation in every summary, if all know it. The noise of --privacy adds to it."""
        return None if self.estimates.privacy else self.told_sigma

    @property
    def blurs(self) -> bool:
        """Whether a family's peers hear only blurred releases."""
        release = self.estimates.release
        return self.schedule.live if release is None else release == "blurred"

    @property
    def by_node(self) -> bool:
        """Whether nodes gossip, each for all its series. An injected lie is one agent's."""
        return self.schedule.live and self.method.algorithm in BY_NODE and not self.fault_plan.lies

    @property
    def can_track(self) -> bool:
        """Whether series that report regularly are tracked through time."""
        is_plain = self.dimensions == 1 and not self.learning.has_model
        return is_plain and self.tracking.step != "off"

    @property
    def last_exchange(self) -> int | None:
        """Between nodes, the exchanges of --settle count on from the last round."""
        return self.method.rounds and self.method.rounds + (self.estimates.settle or 0)

    @property
    def replayed_rows(self) -> int:
        """How many rows of a stream the run has rounds for."""
        return rows_through(self.method.rounds or 0, self.stream.growth)

    @property
    def sample_width(self) -> int:
        """The coordinates of a sample, or a model's value, features and time."""
        return self.dimensions + len(self.learning.features) + bool(self.learning.cycle)

    @property
    def model_digest(self) -> str:
        """Differs between two runs if what an agent has learnt in one is no use in the other."""
        shape = to_json([self.learning, self.method.options])
        return hashlib.sha256(shape).hexdigest()[:16] if self.learning.has_model else ""

    @property
    def fault_plan(self) -> FaultPlan:
        return FaultPlan(self.schedule.faults, self.method.seed, self.method.rounds)

    def to_wire(self, *, everything: bool) -> str:
        """What a node is sent. A plugin may read `everything`, but for a graph's many edges."""
        needed = NODE_GROUPS if self.schedule.live else (*NODE_GROUPS, "stream")
        large = {"graph"} if isinstance(self.population.graph, EdgeList) else None
        return to_json(self.flat(*GROUPS if everything else needed, exclude=large)).decode()

    @classmethod
    def from_wire(cls, text: str) -> Self:
        """Unknown keys are ignored, since stored runs may hold settings that are gone."""
        return cls(**{name: value for name, value in from_json(text).items() if name in GROUP_OF})


GROUPS: dict[str, type[Options]] = get_type_hints(Settings)
NODE_GROUPS = ("method", "learning", "links", "estimates", "tracking", "schedule")
GROUP_OF = {name: group for group, model in GROUPS.items() for name in model.model_fields}
_READ_FROM = GROUP_OF | {
    name: group for group, model in GROUPS.items() for name in {*dir(model)} - {*dir(Options)}
}


def _by_group(flat: dict[str, Any]) -> dict[str, dict[str, Any]]:
    values: dict[str, dict[str, Any]] = {}
    for name, value in flat.items():
        values.setdefault(GROUP_OF[name], {})[name] = value
    return values
