"""MQTT topics whose levels name a series, as in plant/{agent}/{metric}."""

import logging

from colme.protocol.errors import InputError
from colme.protocol.series import Key, Series
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

AGENT, METRIC, IGNORED = "{agent}", "{metric}", "{_}"
WILDCARDS = ("+", "#")
OPEN = (AGENT, METRIC, IGNORED, *WILDCARDS)
QUEUE = "$queue/"


class TopicPattern:
    def __init__(self, text: str, *, is_gateway: bool) -> None:
        levels = text.split("/")
        self._levels = levels[{"$share": 2, "$queue": 1}.get(levels[0], 0) :]
        if not self._levels or "#" in levels[:-1]:
            raise InputError("--input: # ends a topic, and $share/GROUP/ or $queue/ begins one")
        self.is_shared = len(self._levels) < len(levels)
        self._is_gateway = is_gateway
        named = [level in (AGENT, METRIC, IGNORED) for level in levels]
        for level, is_named in zip(levels, named, strict=True):
            is_mixed = level not in OPEN and any(word in level for word in OPEN)
            if is_mixed or (is_gateway and "{" in level and not is_named):
                raise InputError(
                    f"--input: {quoted(level)} is no level of a pattern; write +, #, {AGENT}, "
                    f"{METRIC} or {IGNORED} alone between slashes"
                )
        if (AGENT in levels or METRIC in levels) and not is_gateway:
            raise InputError("--input: a topic that names agents or metrics needs --gateway")
        self.filter = "/".join("+" if n else level for level, n in zip(levels, named, strict=True))
        """To subscribe to."""
        self.topics: dict[int, str] = {}
        """The one that feeds each agent of a plain node."""
        self._firsts: dict[Key, str] | None = None if IGNORED in levels else {}

    def naming(self, topic: str, hosted: int) -> Series:
        """Wildcards before {agent} add to its name, and those after it to the metric.

        With no {agent}, the whole topic but its {metric} names the agent.
        """
        if not self._is_gateway:
            return Series(topic.rpartition("/")[2] if hosted > 1 else "")
        agent, metric = [], []
        has_agent = is_before_agent = AGENT in self._levels
        for role, level in self._paired(topic):
            is_before_agent &= role != AGENT
            if role == METRIC or (role in WILDCARDS and has_agent and not is_before_agent):
                metric.append(level)
            elif role in (AGENT, *WILDCARDS) or not (has_agent or role == IGNORED):
                agent.append(level)
        return Series("/".join(agent), "/".join(metric))

    def matches(self, topic: str) -> bool:
        """A lasting session may still hold messages for an earlier --input."""
        pairs = self._paired(topic)
        fits = len(pairs) == len(self._levels) or (
            self._levels[-1] == "#" and len(pairs) >= len(self._levels) - 1
        )
        return fits and all(role == level or role in OPEN for role, level in pairs)

    def overlaps(self, levels: list[str]) -> bool:
        """Whether it matches some topic of this pattern, which has no #."""
        own = (*self._levels, *levels)
        return self.matches("/".join(own[at] if lv in OPEN else lv for at, lv in enumerate(levels)))

    def _paired(self, topic: str) -> list[tuple[str, str]]:
        # A broker that knows no $queue takes it for a plain level, and delivers it.
        levels, last = topic.removeprefix(QUEUE).split("/"), len(self._levels) - 1
        return [(self._levels[min(at, last)], level) for at, level in enumerate(levels)]

    def admit(self, topic: str, target: Key) -> None:
        """An agent of a plain node takes samples from one topic, the first to bring it any."""
        if isinstance(target, int):
            own = "/".join(role if role == IGNORED else at for role, at in self._paired(topic))
            if (first := self.topics.setdefault(target, own)) != own:
                raise ValueError(self._advice(f"this agent reads {quoted(first)}", topic))
        elif self._firsts is not None and self._firsts.setdefault(target, topic) != topic:
            # At a gateway, only payloads that name the same series bring this about.
            both, self._firsts = f"{quoted(self._firsts[target])} and {quoted(topic)}", None
            log.warning("%s", self._advice(f"the topics {both} name one series", topic))

    def _advice(self, problem: str, topic: str) -> str:
        return (
            f"{problem}; to keep topics apart, pass --gateway and {self._pattern_for(topic)!r} in "
            f"--input, or write {IGNORED} for a level whose topics should be averaged"
        )

    def _pattern_for(self, topic: str) -> str:
        levels = [AGENT if role in WILDCARDS else role for role, _ in self._paired(topic)]
        open_levels = [at for at, level in enumerate(levels) if level == AGENT]
        if len(open_levels) > 1 and METRIC not in levels:
            levels[open_levels[-1]] = METRIC
        return "/".join(levels)
