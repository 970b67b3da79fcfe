from dataclasses import replace

import numpy as np
import pytest

import colme
from colme.results.findings import findings
from colme.results.outcome import key_figures, round_from_which
from support.reports import made_up


@pytest.mark.parametrize(
    ("holds", "expected"), [("", None), ("111", 10), ("1011", 30), ("0110", None), ("001", 30)]
)
def test_a_level_counts_only_once_it_is_kept(holds, expected):
    rounds = 10 * np.arange(1, len(holds) + 1)
    assert round_from_which(rounds, np.array([bit == "1" for bit in holds], bool)) == expected


@pytest.mark.parametrize(
    ("ours", "alone", "words"),
    [
        (1, 4, "better than going alone (4 times less)."),
        (2500, 1, "worse than going alone (2,500 times more)."),
        (1, 1.04, "about the same as going alone."),
        (0, 0, "about the same as going alone."),
        (0, 1, "better than going alone."),
        (1, 0, "worse than going alone."),
    ],
)
def test_the_last_round_is_compared(ours, alone, words):
    assert findings(made_up(mse=[ours], mse_local=[alone]))[1].endswith(words)


def test_live_nodes_that_outlast_their_coordinator_are_not_called_missing():
    result = made_up(mse=[1], mse_local=[1])
    loss = {"agents": "pump", "round": 7, "cause": "silent"}
    result.summary.update(source="live", missing_nodes=["boiler", "pump"], losses={"pump": loss})
    running, missing = findings(result)[1:3]
    assert running.startswith("Still running: boiler.")
    assert missing.startswith("No final word from pump;")


def test_early_harm_and_the_rounds_saved_are_told():
    result = made_up(
        mse=[8, 6, 1, 0.1],
        mse_local=[4, 2, 1.5, 1],
        wrong_estimates=[1, 0.1, 0.01, 0],
        wrong_estimates_local=[0.9, 0.5, 0.2, 0.02],
    )
    text = " ".join(findings(result))
    assert "At most 1% were wrong from round 3; going alone never got there" in text
    assert "did harm before round 3: up to 3 times" in text
    figures = key_figures(result)
    assert figures["wrong_estimates_10pct_round"] == 2
    assert figures["wrong_estimates_local_10pct_round"] == 4
    assert figures["wrong_estimates_local_1pct_round"] is None
    assert figures["worst_mse_ratio"] == 3


def test_a_replay_in_file_order_is_not_judged_against_its_own_means():
    alone = [*[2] * 399, 1e-30]
    result = made_up(summary={"source": "data"}, mse=[1] * 400, mse_local=alone)
    text = " ".join(findings(result))
    assert "At round" not in text and "worse" not in text and "--resample" not in text
    assert key_figures(result)["worst_mse_ratio"] is None


def test_a_stopped_run_is_judged_where_all_nodes_had_got():
    result = made_up(summary={"status": "stopped"}, agents=[12, 12, 6], mse=[3, 2, 1])
    assert findings(result)[1].startswith("At round 2 the squared error was 2 ")


def test_a_degraded_run_says_whom_its_figures_leave_out():
    result = made_up(summary={"status": "degraded", "missing_nodes": ["n1"]}, agents=[12, 6])
    text = " ".join(findings(result))
    assert "No final word from n1" in text and "among the 6 agents heard from" in text


def test_all_links_are_counted_where_the_table_lists_only_some():
    result = colme.simulate(algorithm="colme", agents=50, means=[0], rounds=2)
    assert findings(result)[-1].startswith(f"{50 * 49 // 2:,} links are live, in 1 group; none")


def test_links_are_not_counted_where_nodes_gossip_for_their_series():
    result = made_up({"algorithm": "mix-colme"}, {"source": "live"})
    assert "link" not in " ".join(findings(result))


def test_what_is_unknown_is_not_spoken_of():
    unknown = dict.fromkeys(("mse", "mse_local", "wrong_links", "lost_links"), (np.nan,))
    lines = findings(made_up(summary={"source": "live", "gain": {}}, **unknown))
    assert len(lines) == 2 and "links are live" in lines[1] and "nan" not in lines[1]


def test_a_run_that_ends_well_is_not_called_unhelpful_for_its_early_rounds():
    gain = {"gain": {"saved": -2, "low": -3, "high": -1}}
    text = " ".join(findings(made_up(summary=gain, mse=[8, 0.1], mse_local=[2, 1])))
    assert "With the early rounds counted in, the squared error was 3 times" in text
    assert "not helping" not in text


def test_a_resampled_run_counts_its_intervals_and_gives_an_example():
    result = made_up({"resample": True}, {"source": "data"})
    columns = {
        "agent": ["a", "b", "c"],
        "local_mean": [1, 30, 5],
        "estimate": [2, 20, 5],
        "pooled_low": [0, 10, np.nan],
        "pooled_high": [4, 32.5, np.nan],
        "true_mean": [5, 18, 5],
        "group": [0, 0, 0],
    }
    lines = findings(replace(result, estimates={k: np.array(v) for k, v in columns.items()}))
    assert "1 of the 2 intervals hold the true mean; they aim at 95%." in lines
    assert "b moved most: 30.0 alone, 20.0 together (10.0 to 32.5), and 18.0 in truth." in lines


@pytest.mark.parametrize(("rounds", "settle", "is_told"), [(5, 50, 1), (5, 0, 0), (300, 50, 0)])
def test_a_short_table_is_told_what_a_models_gain_leaves_out(rounds, settle, is_told):
    gain = {"saved": 0.03, "low": -0.01, "high": 0.08}
    summary = {"source": "data", "rounds": rounds, "gain": gain}
    assert "last row" not in " ".join(findings(made_up({"settle": settle}, summary)))
    result = made_up({"settle": settle, "features": ["x"]}, summary)
    assert " ".join(findings(result)).count("exchanges after the last row") == is_told


def test_a_run_that_forgot_all_its_agents_has_no_links_left():
    result = made_up(summary={"source": "live"})
    estimates, links = (
        {name: column[:0] for name, column in table.items()}
        for table in (result.estimates, result.links)
    )
    assert "are live" in " ".join(findings(result))
    assert "are live" not in " ".join(findings(replace(result, estimates=estimates, links=links)))


def test_one_row_an_agent_is_told_with_the_flags_that_would_help():
    table = {name: [value] for name, value in zip("abcde", (1.0, 4, 2, 8, 5), strict=True)}
    result = colme.simulate(data=table)
    assert result.estimates["estimate"] == pytest.approx([1, 4, 2, 8, 5])
    _, said = findings(result)
    assert said.startswith("Nothing could be pooled") and "--error-column" in said
    assert "Nothing" not in " ".join(findings(colme.simulate(data=table, sigma=3)))


def test_each_metric_has_its_own_fleet_and_a_flag_names_its_remedy(save, monkeypatch):
    class Knowing(colme.find_algorithm("local")):
        def step(self, round_number, own, inbox):
            self.seen = own.mean
            return super().step(round_number, own, inbox)

        def columns(self):
            return {"fleet_mean": self.seen, "counter_like": self.seen > 100}

    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_algorithm("knowing")(Knowing)
    rows = [f"s{n},heat,{v}\ns{n},wet,{v + 50}\n" for n, v in enumerate((1, 2, 60))] * 2
    data = save("".join(["agent,metric,value\n", *rows]))
    result = colme.simulate(data=data, metric_column="metric", algorithm="knowing", sigma=1)
    assert {m: one["mean"] for m, one in result.summary["fleet"].items()} == {"heat": 2, "wet": 52}
    said = " ".join(findings(result))
    assert "In wet, the fleet has a mean of 52." in said
    assert "counter_like: s2/wet; to estimate its increases, give --kind counter." in said
