"""MQTT topics whose levels name a series, as in plant/{agent}/{metric}."""

import logging
from collections.abc import Hashable

from colme.node.io.ingest.records import Naming
from colme.protocol.errors import InputError
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

AGENT, METRIC, IGNORED = "{agent}", "{metric}", "{_}"
WILDCARDS = ("+", "#")


class TopicPattern:
    def __init__(self, text: str, *, is_gateway: bool) -> None:
        levels = text.split("/")
        self._levels = levels[2:] if levels[0] == "$share" else levels
        self._is_gateway = is_gateway
        named = [level in (AGENT, METRIC, IGNORED) for level in levels]
        for level, is_named in zip(levels, named, strict=True):
            if not is_named and (
                AGENT in level or METRIC in level or (is_gateway and "{" in level)
            ):
                raise InputError(
                    f"--input: {quoted(level)} is no level of a pattern; write {AGENT}, {METRIC} "
                    f"or {IGNORED} alone between slashes"
                )
        if (AGENT in levels or METRIC in levels) and not is_gateway:
            raise InputError("--input: a topic that names agents or metrics needs --gateway")
        self.filter = "/".join("+" if n else level for level, n in zip(levels, named, strict=True))
        """To subscribe to."""
        self._first_topics: dict[Hashable, str] | None = None if IGNORED in levels else {}

    def naming(self, topic: str, hosted: int) -> Naming:
        """Wildcards before {agent} add to its name, and those after it to the metric.

        With no {agent}, the whole topic but its {metric} names the agent.
        """
        if not self._is_gateway:
            return Naming(topic.rpartition("/")[2] if hosted > 1 else None)
        agent, metric = [], []
        has_agent = is_before_agent = AGENT in self._levels
        for role, level in self._paired(topic):
            is_before_agent &= role != AGENT
            if role == METRIC or (role in WILDCARDS and has_agent and not is_before_agent):
                metric.append(level)
            elif role in (AGENT, *WILDCARDS) or not (has_agent or role == IGNORED):
                agent.append(level)
        return Naming("/".join(agent) if agent else None, "/".join(metric) if metric else None)

    def _paired(self, topic: str) -> list[tuple[str, str]]:
        last = len(self._levels) - 1
        return [(self._levels[min(at, last)], level) for at, level in enumerate(topic.split("/"))]

    def note(self, topic: str, target: Hashable) -> None:
        """This topic has brought samples for that series. Two that do are pointed out, once."""
        if self._first_topics is None or self._first_topics.setdefault(target, topic) == topic:
            return
        first, self._first_topics = self._first_topics[target], None
        log.warning(
            "the topics %s and %s are averaged together; to keep them apart, pass --gateway and "
            "the topic %s in --input, where %s is a level that names a sensor and %s one that "
            "names what it measures",
            *(quoted(first), quoted(topic), repr(self._pattern_for(topic)), AGENT, METRIC),
        )

    def _pattern_for(self, topic: str) -> str:
        levels = [AGENT if role in WILDCARDS else role for role, _ in self._paired(topic)]
        open_levels = [at for at, level in enumerate(levels) if level == AGENT]
        if len(open_levels) > 1 and METRIC not in levels:
            levels[open_levels[-1]] = METRIC
        return "/".join(levels)
