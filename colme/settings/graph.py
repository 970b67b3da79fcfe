"""What the setting `graph` can be: a file, a family's name, or the links themselves."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt, model_validator

from colme.protocol.values import Options

FAMILIES = ("ring", "grid", "complete", "small-world", "geometric", "scale-free")


class EdgeList(Options):
    """A graph that came from Python, kept whole so that the summary can repeat the run."""

    name: str = ""
    agents: tuple[str, ...]
    links: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]
    """Pairs of places in `agents`."""

    @model_validator(mode="after")
    def _joins_its_agents(self) -> "EdgeList":
        if any(max(link) >= len(self.agents) for link in self.links):
            raise ValueError("must have links only between places in its list of agents")
        return self


def _from_networkx(value: Any) -> Any:
    if not hasattr(value, "is_directed"):
        return value
    if value.is_directed():
        raise ValueError("must be undirected, since links carry both ways; try to_undirected()")
    place = {label: number for number, label in enumerate(value)}
    links = [(place[a], place[b]) for a, b in value.edges()]
    return EdgeList(name=str(value.name), agents=tuple(map(str, value)), links=tuple(links))


GraphSource = Annotated[Path | EdgeList | None, BeforeValidator(_from_networkx)]


def family_of(graph: Path | EdgeList | None) -> str | None:
    """A file of that name wins. In an experiment file the name was anchored, like any path."""
    if isinstance(graph, Path) and graph.name in FAMILIES and not graph.is_file():
        return graph.name
    return None
