import csv
import json
import math

import numpy as np
import pytest

import colme


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_files_hold_figures_worked_out_by_hand(tmp_path):
    streams = {"x": [1.0, 3.0], "y": [2.0, 6.0]}
    colme.simulate(data=streams, algorithm="b-colme", sigma=10, out=tmp_path, no_report=True)
    x, y = rows_of(tmp_path / "estimates.csv")
    released = "agent,samples,local_mean,estimate,low,high,live_links,true_mean,group"
    assert ",".join(x) == f"{released},pooled_low,pooled_high,set_aside,flags,correlated"
    assert list(x.values())[-5:] == ["", "", "0", "", "false"]
    assert (float(x["estimate"]), float(y["estimate"])) == ((4 + 2) / 3, (8 + 1) / 3)
    beta = 10 * math.sqrt(1.5 * math.log(math.sqrt(3) / (0.1 / 8)))
    assert (float(x["low"]), float(x["high"])) == pytest.approx((2 - beta, 2 + beta))
    assert (x["samples"], x["live_links"], x["group"], y["group"]) == ("2", "1", "0", "0")
    assert rows_of(tmp_path / "metrics.csv")[1] == {
        "round": "2",
        "agents": "2",
        "wrong_estimates": "0.5",
        "wrong_estimates_local": "0.0",
        "mse": "0.5",
        "mse_local": "0.0",
        "wrong_links": "",
        "lost_links": "",
        "live_links": "1",
    }
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["format"], summary["status"], summary["rounds"]) == (1, "complete", 2)


def test_a_summary_repeats_its_run(tmp_path):
    settings = {"algorithm": "c-colme", "noise": "uniform", "seed": 3, "rounds": 40}
    first = colme.simulate(out=tmp_path, no_report=True, **settings)
    again = colme.simulate(tmp_path / "summary.json")
    loaded = colme.Result.load(tmp_path)
    np.testing.assert_array_equal(again.estimates["estimate"], first.estimates["estimate"])
    np.testing.assert_array_equal(loaded.estimates["estimate"], first.estimates["estimate"])


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@x", "-5", "'=a", 'a,"b"', "007"]
    colme.simulate(data=dict.fromkeys(names, (1.0, 2.0)), out=tmp_path, no_report=True)
    written = [row["agent"] for row in rows_of(tmp_path / "estimates.csv")]
    assert written == ["'=1+1", "'@x", "-5", "''=a", 'a,"b"', "007"]
    assert colme.Result.load(tmp_path).estimates["agent"].tolist() == names


def test_another_runs_results_are_replaced_only_when_asked(tmp_path):
    colme.simulate(rounds=3, out=tmp_path, no_report=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(colme.InputError, match="--overwrite"):
        colme.simulate(rounds=4, out=tmp_path, no_report=True)
    assert len(rows_of(tmp_path / "metrics.csv")) == 3
    colme.simulate(rounds=2, out=tmp_path, no_report=True, overwrite=True)
    assert len(rows_of(tmp_path / "metrics.csv")) == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"
