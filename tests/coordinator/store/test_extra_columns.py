"""An algorithm's own columns, from a node's report to the results."""

import csv
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner

import colme
from colme.cli import estimates
from colme.coordinator.explain.agent import explain_results
from colme.coordinator.folder import collect_result
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.coordinator.store.learnt import read_fleet
from colme.deploy.prepare import prepare
from colme.protocol.control import Register, Report, Snapshot
from colme.protocol.errors import ProtocolError
from colme.protocol.records import agent_state
from colme.settings.experiment import Experiment


def report(folder, **columns):
    """Of two nodes with two agents each, the first sends these."""
    job = prepare(Experiment(agents=4, means="0:0", rounds=1))
    with closing(Database(folder)) as database:
        run = Run(job, database, 0.0)
        for name in "mn":
            node = {"name": name, "address": name, "instance": name, "agents": 2}
            run.register(Register(**node, algorithms=["b-colme"]), 0.0)
        for name, sent in (("m", columns), ("n", {})):
            packed = {key: np.array(values, "<f8").tobytes() for key, values in sent.items()}
            agents = np.zeros(2, agent_state(2)).tobytes()
            snapshot = Snapshot(round=1, agents=agents, links=b"", columns=packed)
            run.take_report(run.members[name], Report(round=1, snapshot=snapshot), 0.0)
        return collect_result(run, folder)


def test_they_follow_the_other_columns_and_are_explained(tmp_path):
    report(tmp_path, live=[0.5, 1.5], a=[[1, 2], [3, 4]], samples=[7, 7])
    header, *rows = (tmp_path / "estimates.csv").read_text().splitlines()
    assert header.endswith(",set_aside,flags,correlated,live,a_1,a_2")
    assert rows[1].endswith(",1.5,3.0,4.0") and rows[2].endswith(",,,")
    loaded = colme.Result.load(tmp_path).estimates
    assert loaded["live"][0] == 0.5 and not loaded["samples"].any()
    assert "live 1.5, a (3, 4)" in explain_results(tmp_path, "a1").summary[-1]
    assert explain_results(tmp_path, "a2").columns["a"] == [None, None]


def test_each_kind_of_column_reaches_each_output_in_its_type(tmp_path):
    given = {"q0.5": [[1, 2], [3, 4]], "last_time": [86_400, np.nan], "repeats": [3, 0]}
    given |= {"correlated": [1, 0], "silent": [1, 0], "stuck": [1, 0], "fleet_mean": [9, 9]}
    report(tmp_path, **given)

    def printed(*flags):
        return CliRunner().invoke(estimates.command, [str(tmp_path), *flags]).output

    typed = {"last_time": "1970-01-02T00:00:00Z", "repeats": 3, "correlated": True}
    first, second, *_ = json.loads(printed("--json"))
    assert first.items() >= (typed | {"q0.5": [1, 2], "flags": ["stuck", "silent"]}).items()
    assert second["last_time"] is None and second["correlated"] is False
    texts = typed | {"repeats": "3", "correlated": "true", "q0.5_2": "2.0", "flags": "stuck silent"}
    for text in ((tmp_path / "estimates.csv").read_text(), printed("--csv")):
        assert next(csv.DictReader(text.splitlines())).items() >= texts.items()
        assert "fleet_mean" not in text
    loaded = colme.Result.load(tmp_path).estimates
    assert {name: loaded[name][0] for name in typed} == typed
    assert "q0.5" in printed() and "(3, 4)" in printed()
    said = " ".join(explain_results(tmp_path, "a0").summary)
    assert "stopped coming" in said and "last reading is of 1970-01-02T00:00:00Z" in said


def test_the_fleet_is_the_median_of_what_agents_have_learnt(tmp_path):
    assert report(None).summary["fleet"] is None
    given = {"fleet_mean": [[1, 10], [3, np.nan]], "fleet_spread": [[1, 1], [2, 2]]}
    fleet = report(tmp_path, **given).summary["fleet"]
    assert fleet == {"mean": [2, 10], "low": None, "high": None, "spread": [1.5, 1.5]}


def test_the_fleet_outlasts_its_last_node(tmp_path):
    report(tmp_path, fleet_mean=[[1, 10], [3, 10]])
    with closing(Database(tmp_path)) as database:
        for record in database.records():
            database.put_record(record.model_copy(update={"departed": True}))
        assert read_fleet(database).mean == [2, 10]


def test_a_column_of_the_wrong_length_is_refused():
    with pytest.raises(ProtocolError, match="wrong shape"):
        report(None, trust=[1, 2, 3])


def test_a_database_of_format_1_is_read_as_it_is_and_upgraded_for_writing(tmp_path):
    report(tmp_path)
    with closing(sqlite3.connect(file := tmp_path / "coordinator.db")) as old:
        for table in ("extra_columns", "scores", "models", "tracked", "timeline"):
            old.execute(f"DROP TABLE {table}")
        old.execute("DROP INDEX moments")
        for table, column in (("snapshots", "time"), ("events", "times"), ("history", "time")):
            old.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
        old.execute("PRAGMA user_version = 1")
    before = file.read_bytes()
    assert explain_results(tmp_path, "a1").columns == {}
    assert file.read_bytes() == before
    assert report(tmp_path, trust=[1, 2]).estimates["trust"][:2].tolist() == [1, 2]
