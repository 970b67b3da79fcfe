"""Discovery messages, by which Home Assistant makes a device of each agent."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from colme.node.io.outputs.feed import series_of
from colme.protocol.estimate import Estimate
from colme.protocol.series import Series

CONFIG_TOPICS = "homeassistant/+/colme/+/config"
# SenML's name, which people would not know.
UNITS = {"Cel": "°C"}
LEVEL = "value_json.estimate if value_json.get('now') is none else value_json.now"
# A glitch has been dealt with, and its flag stays.
PROBLEM = "{{ 'ON' if value_json.flags | reject('eq', 'glitches') | list else 'OFF' }}"
EVIDENCE = "{{ {'flags': value_json.flags, 'alerts': value_json.get('alerts', [])} | tojson }}"


class Discovery:
    """For one connection, on which it says nothing twice."""

    def __init__(self, pattern: str, status_topic: str, dimensions: int) -> None:
        self._pattern, self._status_topic = pattern, status_topic
        self._units: dict[Series, str | None] = {}
        self._entities: dict[str, tuple[str, dict[str, Any]]] = {
            "problem": (
                "binary_sensor",
                {
                    "device_class": "problem",
                    "value_template": PROBLEM,
                    "json_attributes_template": EVIDENCE,
                },
            )
        }
        for name, value in (("level", LEVEL), ("expected", "value_json.get('expected')")):
            for axis in range(dimensions):
                one = value if dimensions == 1 else f"({value})[{axis}] | default(none)"
                self._entities[name if dimensions == 1 else f"{name} {axis + 1}"] = (
                    "sensor",
                    {"state_class": "measurement", "value_template": f"{{{{ {one} }}}}"},
                )

    def announcement(self, estimate: Estimate, state_topic: str) -> Iterator[tuple[str, str]]:
        series, unit = series_of(estimate), f" {estimate.unit or ''}".partition(" (")[0].strip()
        # A series has no unit just after a reset, and Home Assistant minds a change.
        if series in self._units and unit in ("", self._units[series]):
            return
        self._units[series] = unit
        device = f"colme_{short_hash(self._pattern, series.agent)}"
        for name, (kind, own) in self._entities.items():
            config = own | {
                "name": f"{series.metric} {name}".strip(),
                "unique_id": f"colme_{self._id(series, name)}",
                "state_topic": state_topic,
                "availability_topic": self._status_topic,
                "device": {"identifiers": [device], "name": series.agent, "manufacturer": "colme"},
                "origin": {"name": "colme"},
            }
            if kind != "sensor":
                config["json_attributes_topic"] = state_topic
            elif unit:
                config["unit_of_measurement"] = UNITS.get(unit, unit)
            yield self._topic(series, name), json.dumps(config)

    def removal(self, series: Series) -> Iterator[tuple[str, str]]:
        self._units.pop(series, None)
        return ((self._topic(series, name), "") for name in self._entities)

    def _id(self, series: Series, name: str) -> str:
        # Home Assistant allows few characters here.
        return f"{short_hash(self._pattern, *series)}_{name.replace(' ', '_')}"

    def _topic(self, series: Series, name: str) -> str:
        return CONFIG_TOPICS.replace("+", "{}").format(
            self._entities[name][0], self._id(series, name)
        )


def short_hash(*names: str) -> str:
    return hashlib.blake2b(json.dumps(names).encode(), digest_size=8).hexdigest()
