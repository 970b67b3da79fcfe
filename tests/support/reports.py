"""Results made up for a test, and reports taken apart."""

import base64
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

import colme


@cache
def small_run():
    return colme.simulate(agents=12, degree=4, means=[0, 5], sigma=1, rounds=20)


def made_up(settings=None, summary=None, **metrics):
    """A real result with other settings, summary or metrics. Metrics not given are constant."""
    real = small_run()
    rows = len(next(iter(metrics.values()))) if metrics else len(real.metrics["round"])
    table = {name: np.full(rows, column[-1]) for name, column in real.metrics.items()}
    table["round"] = np.arange(1, rows + 1)
    table |= {name: np.array(column, table[name].dtype) for name, column in metrics.items()}
    changed = {"settings": real.summary["settings"] | (settings or {}), **(summary or {})}
    return replace(real, summary=real.summary | changed, metrics=table)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.pictures = {}
        """The text in each picture, by its description."""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.add(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            title = attributes["alt"].removesuffix(" in each round")
            self.pictures[title] = [text.strip() for text in svg.itertext() if text.strip()]

    def handle_data(self, data):
        self.text += f"{data}\n"
