"""Store samples of today's formats: `PYTHONPATH=tests python tests/formats/make_samples.py v2`.

Run it when a format gets a new version, and never change an older folder.
"""

import contextlib
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from support.machines import eventually
from support.stored import EXPERIMENT, LIVE, LIVE_SAMPLES, PACED, Site, write_readings

KEPT = ("*.csv", "summary.json", "*.db")


def results(site):
    site.colme("simulate", *EXPERIMENT, "--out=out").finish()


def experiment(site):
    members = site.start(*PACED, agents=2)
    eventually(lambda: site.status().get("round", 0) >= 30, "round 30")
    kill(members)


def live(site):
    members = site.start(*LIVE, agents=1)
    for name, samples in LIVE_SAMPLES.items():
        site.post(name, samples, key="first")
    eventually(lambda: site.estimate("north")["estimate"] == 2.5, "the agents to pool")
    kill(members)


def kill(members):
    for member in members:
        member.process.kill()
    for member in members:
        member.process.wait()


def keep(folder, target):
    for path in folder.rglob("*.db"):
        # Opening folds the journal of the killed process into the file.
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA integrity_check")
    for path in (path for pattern in KEPT for path in folder.glob(f"*/{pattern}")):
        copy = target / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


if __name__ == "__main__":
    target = Path(__file__).parent / sys.argv[1]
    target.mkdir()
    for make in (results, experiment, live):
        with tempfile.TemporaryDirectory() as scratch:
            write_readings(Path(scratch))
            with Site(Path(scratch)) as site:
                make(site)
            keep(Path(scratch), target / make.__name__)
