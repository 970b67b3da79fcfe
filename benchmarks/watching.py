"""What watching a large run costs its coordinator. Run it with PYTHONPATH=tests."""

import contextlib
import statistics
import tempfile
from pathlib import Path
from time import monotonic, process_time, time

from colme.coordinator.explain.agent import explain
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.coordinator.store.series import Query, SeriesTable
from colme.coordinator.store.snapshot import read_snapshot
from colme.coordinator.web.dashboard.graph import graph_of
from colme.coordinator.web.dashboard.views import overview_of
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.crowd import fill_with_nodes

AGENTS, NODES, ROUNDS, REPEATS = 10_000, 256, 500, 9


def measure(name, make):
    costs = []
    for _ in range(REPEATS):
        began = process_time()
        size = len(make().model_dump_json())
        costs.append(process_time() - began)
    print(f"{name:12} {1000 * statistics.median(costs):5.1f} ms of CPU {size / 1000:5.0f} kB")


def main():
    job = prepare(Experiment(agents=AGENTS))
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Database(Path(folder))) as database,
    ):
        run = Run(job, database, monotonic())
        fill_with_nodes(run, NODES, ROUNDS)
        snapshot = read_snapshot(database)
        measure("overview", lambda: overview_of(run, monotonic()))
        measure("graph", lambda: graph_of(job, read_snapshot(database)))
        query, table = Query(sort="estimate", limit=100), SeriesTable(database, snapshot, ())
        measure("table", lambda: SeriesTable(database, read_snapshot(database), ()).page(query, 0))
        measure("search", lambda: table.page(query.model_copy(update={"like": "a1"}), time()))
        measure("explanation", lambda: explain(database, snapshot, job.names[-1]))


if __name__ == "__main__":
    main()
