"""Store what a release's commands leave behind, given its checkout and its number.

PYTHONPATH=tests python tests/formats/make_runs.py ../release 2
"""

import contextlib
import csv
import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from make_samples import keep, kill

from support.machines import eventually
from support.secured import COLME
from support.stored import Site
from support.stored_runs import (
    COMMANDS,
    EXPERIMENTS,
    LIVE_RUNS,
    NODES,
    PACE,
    ROUNDS,
    SWEEPS,
    flags,
    numbers,
    write_growing,
    write_inputs,
)

CHECKOUT, RELEASE = Path(sys.argv[1]).absolute(), int(sys.argv[2])
TARGET = Path(__file__).parent / f"v{RELEASE}"


class Release(Site):
    def colme(self, *words):
        path = f"{CHECKOUT}:{self.folder}"
        return super(Site, self).start(*COLME, *words, COLME_COORDINATOR=self.url, PYTHONPATH=path)

    def coordinator(self, settings):
        listen = f"--listen=127.0.0.1:{self.ports['coordinator']}"
        coordinator = self.colme("coordinator", *flags(settings), "--out=out", listen)
        coordinator.wait_for(self.url)
        return coordinator

    def node(self, name, **options):
        place = {"name": name, "state": name, "listen": f"127.0.0.1:{self.ports[name]}"}
        return self.colme("node", *flags(place | options))

    def wait(self, rounds):
        start = self.estimate("north")["round"]
        eventually(lambda: self.estimate("north")["round"] > start + rounds, "more rounds")


@contextlib.contextmanager
def scratch(name=None):
    with tempfile.TemporaryDirectory() as folder, Release(Path(folder)) as site:
        write_inputs(site.folder)
        yield site
        if name:
            keep(site.folder, TARGET / "runs" / name)


def live(site, run):
    coordinator = site.coordinator(run.settings)
    nodes = [site.node(name, **run.node) for name in NODES]
    eventually(lambda: site.status().get("agents") == 2, "both nodes")
    site.wait(2)
    for name in NODES:
        assert site.post(name, run.posted(name)[:-1], key="first")
    site.wait(60)
    kill([coordinator])
    site.wait(30)  # For reports that wait in the nodes' state.
    said = {name: site.estimate(name) for name in NODES}
    for name, node in zip(NODES, nodes, strict=True):
        assert site.post(name, run.posted(name)[-1:], key="last")
        kill([node])
    (site.folder / "out/said.json").write_text(json.dumps(said, indent=2))


def early(site):
    """No coordinator was ever there."""
    node = site.node("north")
    assert site.post("north", numbers(5), key="first")
    kill([node])


def followed(site):
    """The node has read all of its growing file."""
    write_growing(site.folder, numbers(5))
    members = site.coordinator(PACE), site.node("north", input="growing.csv")
    eventually(lambda: site.estimate("north")["samples"] == len(numbers(5)), "the file")
    site.wait(40)
    kill(members)


def experiment(site, settings):
    plugin = {name: settings[name] for name in settings.keys() & {"plugin"}}
    members = [site.coordinator(settings), *(site.node(n, agents=2, **plugin) for n in NODES)]
    eventually(lambda: site.status().get("round", 0) >= ROUNDS - 14, "most rounds")
    kill(members)
    site.colme("simulate", *flags(settings | {"interval": 0}), "--no-report", "--out=calm").finish()
    for path in (site.folder / "calm").iterdir():
        if path.is_file() and path.name != "estimates.csv":
            path.unlink()


def sweep(site, line):
    site.colme("sweep", *line.split(), "--no-report").finish()
    for path in list(site.folder.rglob("coordinator.db")):
        path.unlink()


def simulated(site, line):
    site.colme("simulate", *line.split(), "--no-report", "--out=out").finish()
    out = site.folder / "out"
    with contextlib.closing(sqlite3.connect(out / "coordinator.db")) as database:
        facts = dict(database.execute("SELECT * FROM facts"))
    links = csv.DictReader((out / "links.csv").read_text().splitlines())
    found = {
        "line": line,
        "fingerprint": json.loads(facts["fingerprint"]),
        "links": " ".join(f"{row['a']}-{row['b']}" for row in links if row["initial"] == "1"),
        "summary": json.loads((out / "summary.json").read_text().replace(f"{site.folder}/", "")),
    }
    shutil.rmtree(out)
    return found


if __name__ == "__main__":
    for name, run in LIVE_RUNS.items():
        if run.since <= RELEASE:
            with scratch(name) as site:
                live(site, run)
    for make in (early, followed):
        with scratch(make.__name__) as site:
            make(site)
    for name, (since, settings) in EXPERIMENTS.items():
        if since <= RELEASE:
            with scratch(name) as site:
                experiment(site, settings)
    for name, line in SWEEPS.items():
        with scratch(name) as site:
            sweep(site, line)
    with scratch() as site:
        found = [simulated(site, line) for since, line in COMMANDS if since <= RELEASE]
    (TARGET / "commands.json").write_text("[\n" + ",\n".join(map(json.dumps, found)) + "\n]\n")
