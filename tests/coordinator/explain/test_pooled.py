"""A table with faulty sensors, as each output shows it."""

import numpy as np
import pytest

import colme
from colme.coordinator.explain.agent import explain_results
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.results.findings import findings
from colme.settings.experiment import Experiment

GOOD = np.random.default_rng(1).normal(20, 2, (40, 30))
TABLE = {f"s{number}": stream for number, stream in enumerate(GOOD[3:])} | {
    "glitchy": np.insert(GOOD[0], [0, 25], [1e38, -999]),
    "<fahrenheit>": 32 + 1.8 * GOOD[1],
    "stuck": np.full(30, 20.5),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return colme.Result.load(colme.simulate(data=TABLE, out=tmp_path_factory.mktemp("run")).path)


def row_of(result, name):
    place = result.estimates["agent"].tolist().index(name)
    return {title: column[place] for title, column in result.estimates.items()}


def test_the_file_leaves_glitches_out_of_the_count_the_mean_and_the_truth(result):
    row = row_of(result, "glitchy")
    assert (row["samples"], row["set_aside"], row["flags"]) == (30, 2, "glitches")
    assert [row["local_mean"], row["true_mean"]] == pytest.approx([GOOD[0].mean()] * 2)
    assert row["pooled_low"] < row["estimate"] < row["pooled_high"] < row["pooled_low"] + 2


def test_faulty_sensors_are_flagged_and_named(result):
    assert [row_of(result, n)["flags"] for n in ("<fahrenheit>", "s0")] == ["unusual", ""]
    lines = findings(result)
    assert {"2 samples were set aside, by glitchy.", "Flagged as stuck: stuck."} <= set(lines)
    assert result.summary["gain"]["low"] > 0


def test_explain_says_whose_the_estimate_is(result):
    row, explanation = row_of(result, "glitchy"), explain_results(result.path, "glitchy")
    assert (explanation.pooled_low, explanation.flags) == ([row["pooled_low"]], ["glitches"])
    said, share = " ".join(explanation.summary), round(100 * row["own_share"])
    assert f"95% interval of {row['pooled_low']:.4g} to {row['pooled_high']:.4g}" in said
    assert f"{share}% its own mean, and {100 - share}% what it learnt from the fleet" in said
    assert "set aside 2 samples" in said
    assert "all its own" in " ".join(explain_results(result.path, "<fahrenheit>").summary)


def test_the_report_shows_own_and_pooled_side_by_side(result):
    page, row = (result.path / "report.html").read_text(), row_of(result, "s0")
    names = ("local_mean", "estimate", "pooled_low", "pooled_high")
    assert "".join(f"<td>{row[name]:.6g}</td>" for name in names) in page
    assert "A bar is the interval, a dot the estimate" in page and "Saved by pooling" in page


@pytest.mark.parametrize("algorithm", ["b-colme", "mix-colme"])
def test_valid_serves_every_algorithm(algorithm):
    table = {"a": [99, 1, 3], "b": [2, 2, 5], "c": [-1, 70, 80]}
    result = colme.simulate(data=table, algorithm=algorithm, valid=(0, 10))
    assert result.estimates["set_aside"].tolist() == [1, 0, 3]
    for name in ("local_mean", "true_mean"):
        assert result.estimates[name] == pytest.approx([2, 3, np.nan], nan_ok=True)
    assert result.metrics["mse_local"][[0, 2]].tolist() == [1 / 3, 0]


@pytest.mark.parametrize(
    ("valid", "words"), [("5", "LOW:HIGH"), ("9:1", "LOW below HIGH"), ("0:1,0:2", "2 ranges")]
)
def test_a_bad_range_is_refused(valid, words):
    with pytest.raises(InputError, match=words):
        colme.simulate(valid=valid)


def test_warmup_governs_low_and_high_with_every_algorithm():
    assert prepare(Experiment(algorithm="eb-colme", warmup=5), {"a": [1], "b": [2]}).notes == []
    result = colme.simulate(data=GOOD[:4], algorithm="eb-colme", warmup=5)
    assert np.isfinite(result.estimates["low"]).all()
