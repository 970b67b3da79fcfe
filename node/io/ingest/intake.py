"""A node's agents as its inputs see them: by name, and with repeats left out."""

from collections.abc import Iterable, Mapping
from typing import cast

from colme.node.core.boundary import NewBatches, Note, SaveSamples
from colme.node.io.driver import Driver
from colme.node.io.ingest.keys import Keys
from colme.node.io.ingest.records import Naming
from colme.node.io.ingest.rows import RowReader
from colme.node.io.state import State
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.protocol.estimate import Estimate
from colme.protocol.series import Key, Series
from colme.settings import Settings
from colme.settings.process import NodeOptions
from colme.system.textfile import quoted


class Intake:
    """Samples count at once. What a source notes of them is saved in the same transaction."""

    def __init__(self, driver: Driver, options: NodeOptions, state: State) -> None:
        self.driver = driver
        self.milestones = driver.milestones
        self.name = driver.core.name
        self.is_gateway = options.gateway
        self.hosted = 0 if options.gateway else options.agents
        self.has_state = state.folder is not None
        self.stored = state.get
        self.skipped = 0
        """Lines of input whose value was missing or bad."""
        self._keys = Keys(state)
        self._settings: Settings | None = None
        self._rows: RowReader | None = None
        self._metrics: dict[int, str] = {}

    @property
    def is_open(self) -> bool:
        return not self.milestones.parting.is_set()

    @property
    def dimensions(self) -> int | None:
        run = self.driver.core.view.run
        return run.settings.dimensions if run else None

    def rows(self) -> RowReader | None:
        """In a run with a model."""
        run = self.driver.core.view.run
        if run and run.settings is not self._settings:
            self._settings = run.settings
            self._rows = RowReader(run.settings) if run.settings.has_model else None
        return self._rows

    def skip_line(self) -> None:
        self.skipped += 1
        self.driver.skipped_lines += 1

    def line_was_good(self) -> None:
        self.driver.skipped_lines = 0

    def name_of(self, agent: int) -> str:
        return self.name if self.hosted == 1 else f"{self.name}/{agent}"

    def find(self, naming: Naming) -> Key:
        """The series of a line of input, which may be a new one."""
        if not self.is_gateway:
            return self._place_of(naming.agent)
        if naming.agent is None:
            raise InputError("it names no agent; see --agent-column")
        series = Series(naming.agent, naming.metric or "")
        series.check()
        return series

    def choose(self, naming: Naming) -> Key:
        """The series of a request, which need not name the only agent or its only metric."""
        if self.is_gateway:
            return self.driver.core.view.catalogue.choose(*naming)
        if naming.agent is None and self.hosted > 1:
            raise InputError(f"this node hosts {self.hosted} agents; add ?agent=0, or a later one")
        place, metric = self._place_of(naming.agent), naming.metric
        if metric and (first := self._metrics.setdefault(place, metric)) != metric:
            raise InputError(
                f"this agent measures {quoted(first)}, not {quoted(metric)}; for several metrics, "
                "start the node with --gateway"
            )
        return place

    def _place_of(self, name: str | None) -> int:
        """An agent's place on this node, from its name or from the number that ends it."""
        if self.hosted == 1 and name in (None, self.name):
            return 0
        number = (name or "").removeprefix(f"{self.name}/")
        if number.isascii() and number.isdigit() and len(number) < 10 and int(number) < self.hosted:
            return int(number)
        if self.hosted == 1:
            raise InputError(f"this node hosts {self.name}, not {quoted(name)}")
        problem = "say which agent" if name is None else f"there is no agent {quoted(name)}"
        raise InputError(f"{problem}: this node hosts {self.name}/0 to {self.hosted - 1}")

    def take(self, agent: Key, numbers: Floats) -> int:
        return self.take_all({agent: numbers})

    def take_all(self, batches: Mapping[Key, Floats], key: str | None = None) -> int:
        """All of them or none. Returns how many samples were new."""
        if not key or not any(numbers.size for numbers in batches.values()):
            if rows := self.rows():
                batches = {series: rows.stamped(numbers) for series, numbers in batches.items()}
            return self.driver.submit(NewBatches(batches)).accepted
        if len(batches) == 1:
            ((owner, content),) = ((str(k), v.tobytes()) for k, v in batches.items())
        else:
            owner, content = "", ascii([(k, v.tolist()) for k, v in batches.items()]).encode()
        if self._keys.is_repeat(owner, key, content):
            return 0
        count = self.take_all(batches)
        self.note(self._keys.remember(owner, key, content))
        return count

    def note(self, parts: dict[str, bytes]) -> None:
        """Have these saved together with the samples taken so far."""
        self.driver.submit(Note(parts))

    def store(self) -> None:
        """Put everything taken on the disk, if the node keeps state."""
        self.driver.submit(SaveSamples())

    def estimates(self, keys: Iterable[Key] | None = None) -> list[Estimate]:
        """Of all, unless some are named. A gateway leaves out series that it does not have."""
        view = self.driver.core.view
        if not self.is_gateway:
            places = range(self.hosted) if keys is None else cast("Iterable[int]", keys)
            return view.estimates({place: self.name_of(place) for place in places})
        wanted = view.catalogue if keys is None else cast("Iterable[Series]", keys)
        return view.series_estimates([series for series in wanted if series in view.catalogue])
