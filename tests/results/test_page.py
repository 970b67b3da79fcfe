from dataclasses import replace

import numpy as np
import pytest

import colme
from colme.results.report import write_figure, write_report
from colme.results.report.intervals import Funnel
from colme.results.report.network import sample_graph
from support.reports import Page, made_up, small_run

pytestmark = pytest.mark.filterwarnings("error")

ERRORS = ["Wrong estimates", "Squared error"]
GRAPH = "The graph before and after the run"
EVERYTHING = [*ERRORS, "Wrong links", "Live links", GRAPH]
NASTY = '<script>alert("$\\frac{$")</script>&温度'


@pytest.fixture
def page_of(tmp_path):
    def draw(*results):
        write_report(results, tmp_path / "report.html")
        page = Page(tmp_path / "report.html")
        assert "nan" not in page.text.lower().split()
        return page

    return draw


def test_a_report_tells_the_whole_run_and_needs_nothing_else(page_of):
    page = page_of(small_run())
    assert list(page.pictures) == EVERYTHING
    assert {"Before: 24 links", "mean 0", "mean 5", "link cut"} <= set(page.pictures[GRAPH])
    assert "Run complete: b-colme, 12 agents, 20 rounds" in page.text
    assert "means\n0,5\n" in page.text
    assert "script" not in page.tags
    assert all(address.startswith("data:") for address in page.addresses)


@pytest.mark.parametrize(
    ("settings", "pictures"),
    [
        ({"agents": 1, "rounds": 1}, ERRORS),
        ({"agents": 6, "rounds": 3, "algorithm": "local"}, ERRORS),
        ({"agents": 2, "rounds": 3, "oracle": True}, ERRORS),
        ({"agents": 6, "rounds": 3, "algorithm": "colme"}, [*ERRORS, "Wrong links"]),
        ({"agents": 8, "rounds": 3, "means": "0:0:0:1e30,1:2:3:4"}, EVERYTHING),
        ({"data": {"x": [7.0] * 5, "y": [7.0] * 5}}, [*ERRORS, GRAPH]),
    ],
    ids=["one agent", "local", "no links", "no graph", "huge vectors", "no error"],
)
def test_each_kind_of_run_gets_the_pictures_that_it_has(page_of, settings, pictures):
    assert list(page_of(colme.simulate(**settings)).pictures) == pictures


def test_a_graph_that_never_changed_is_drawn_once_and_has_no_curve(page_of):
    page = page_of(colme.simulate(agents=12, degree=4, rounds=3, algorithm="mix-colme"))
    assert "Live links" not in page.pictures and "No link changed." in page.text
    assert [text for text in page.pictures[GRAPH] if "links" in text] == [
        "Before and after: 24 links"
    ]


def test_a_live_run_shows_links_and_colours_by_estimate(page_of):
    unknown = set(small_run().metrics) - {"round", "agents", "live_links"}
    result = made_up(
        summary={"source": "live", "gain": {}}, **dict.fromkeys(unknown, (np.nan,) * 3)
    )
    silent = np.where(np.arange(12) < 3, np.nan, result.estimates["estimate"])
    changed = {"true_mean": np.full(12, np.nan), "estimate": silent}
    page = page_of(replace(result, estimates=result.estimates | changed))
    assert list(page.pictures) == ["Live links", GRAPH]
    assert "estimate" in page.pictures[GRAPH]
    assert "going alone" not in page.text


def test_a_run_that_failed_before_it_began_says_why(page_of):
    result = made_up(summary={"status": "failed", "error": "no node came", "rounds": 0}, mse=[])
    estimates, links = (
        {name: column[:0] for name, column in table.items()}
        for table in (result.estimates, result.links)
    )
    page = page_of(replace(result, estimates=estimates, links=links))
    assert "The run failed: no node came" in page.text and not page.pictures


def test_names_from_a_users_file_stay_text(page_of, tmp_path):
    column = "$\\oops{<b>温度$"
    rows = [f'"{NASTY.replace(chr(34), "")}{n % 8}",{n % 8 + n / 50},{n}' for n in range(32)]
    data = tmp_path / "<i>$x$.csv"
    data.write_text("\n".join([f"agent,{column},other", *rows]), encoding="utf-8")
    result = colme.simulate(data=data, value_column=[column, "other"], algorithm="b-colme")
    result.summary["warnings"].append(NASTY)
    page = page_of(result)
    assert not page.tags & {"script", "b", "i"}
    assert NASTY in page.text and f"estimate_{column}" in page.text and data.name in page.text
    assert f"true mean of {column}" in page.pictures[GRAPH]
    assert "exact by the end" in page.text


def test_a_comparison_has_figures_across_seeds_and_owns_up_to_incomplete_runs(page_of):
    page = page_of(
        made_up({"seed": 0}, wrong_estimates=[1, 0, 0, 0]),
        made_up({"seed": 1}, wrong_estimates=[1, 1, 1, 0]),
        made_up({"seed": 2}, {"status": "degraded"}, wrong_estimates=[1, 1, 1, 1]),
        made_up({"algorithm": NASTY}),
    )
    assert "b-colme\n3\n3\n2 to 4\nin 2 of 3 runs\n" in page.text
    assert "incomplete runs, of seed 2 (degraded)" in page.text
    assert NASTY in page.text and "script" not in page.tags


def test_labels_in_a_figure_are_not_read_as_mathematics(tmp_path):
    runs = [made_up({"sheet": "$\\oops{$ 温度"}), made_up({"sheet": "_b"})]
    write_figure(runs, tmp_path / "figure.svg", ["squared-error"])
    assert "b-colme, sheet $\\oops{$ 温度" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


def graph_of(agents, pairs, live, groups):
    names = np.array([f"a{n}" for n in range(agents)], object)
    links = {"a": names[pairs[:, 0]], "b": names[pairs[:, 1]], "live": live.astype(int)}
    links["initial"] = np.ones(len(pairs), int)
    return replace(small_run(), estimates={"agent": names, "group": groups}, links=links)


def test_a_sample_of_a_large_graph_has_links_and_both_groups():
    pairs = np.random.default_rng(1).integers(0, 100_000, (250_000, 2))
    groups = np.arange(100_000) % 2
    sample = sample_graph(graph_of(100_000, pairs, pairs.sum(axis=1) % 2 == 0, groups))
    assert len(set(sample.agents)) == 300
    assert 100 <= groups[sample.agents].sum() <= 200
    assert sample.live.sum() >= 290 and not sample.live.all()
    assert set(map(tuple, sample.agents[sample.links].tolist())) <= set(map(tuple, pairs.tolist()))


def test_a_sample_follows_cut_links_when_no_others_are_left():
    ring = np.stack((np.arange(2000), np.roll(np.arange(2000), 1)), axis=1)
    ring = np.random.default_rng(1).permutation(2000)[ring]
    sample = sample_graph(graph_of(2000, ring, np.zeros(2000, bool), np.arange(2000)))
    assert len(sample.agents) == 300 and len(sample.links) >= 290


def test_a_run_with_metrics_keeps_its_links_and_names_its_series(page_of, save):
    rows = [f"s{n},{m},{k}\n" for n in range(3) for m in ("heat", "wet") for k in range(4)]
    data = save("".join(["agent,metric,value\n", *rows, "s1,wet,99\n"]))
    result = colme.simulate(data=data, metric_column="metric", valid="0:9")
    assert len(sample_graph(result).links) == 2 * 3
    text = page_of(result).text
    assert "3 agents with 2 metrics" in text and "set aside, by s1/wet." in text


def with_estimates(fleet=None, **columns):
    """Of twelve agents."""
    result = made_up(summary={"fleet": fleet})
    columns = {name: np.array(column) for name, column in columns.items()}
    return replace(result, estimates=result.estimates | columns)


def test_the_league_table_ranks_agents_and_says_which_ranks_are_open(page_of):
    means = np.array([0, 10, 10.5, *range(20, 110, 10)])
    fleet = {"mean": 46.7, "low": 40.0, "high": 53.4, "spread": 33.0}
    names = np.array([NASTY, *"bcdefghijkl"], object)
    ends = {"pooled_low": means - 1, "pooled_high": means + 1}
    page = page_of(with_estimates(fleet, agent=names, estimate=means, **ends))
    assert "l\n1 \n(1 to 1)" in page.text and "c\n10 \n(10 to 11)" in page.text
    assert "9.50 to 11.50" in page.text and f"{NASTY}\n12 " in page.text
    assert "a mean of 46.7 (95% interval: 40.0 to 53.4), and a spread of 33.0" in page.text
    assert "script" not in page.tags and "A funnel plot" not in page.pictures


@pytest.mark.parametrize("rows", [1, 2])
def test_one_row_an_agent_is_not_scored_against_itself(page_of, rows, tmp_path):
    (table := tmp_path / "wards.csv").write_text("ward,ill,beds\n" + "A,2,3\nB,11,140\n" * rows)
    pictures = page_of(colme.simulate(data=table, trials_column="beds", settle=2)).pictures
    assert "A funnel plot" in pictures
    assert ("Wrong estimates" in pictures) == (rows > 1)


@pytest.mark.parametrize("size", ["trials", "exposure"])
def test_a_funnel_names_only_rates_beyond_chance(page_of, size, tmp_path):
    rates, sizes = [0.4, 0, *[0.1] * 10], [200.0, 40, *range(100, 1100, 100)]
    result = with_estimates(local_mean=rates, estimate=rates, **{size: sizes})
    assert {"a00", "a01", size} & set(page_of(result).pictures["A funnel plot"]) == {"a00", size}
    write_figure([result], tmp_path / "funnel.svg", ["funnel"])
    random = np.random.default_rng(0)
    counts = random.binomial(900, 0.3, 10**5) if size == "trials" else random.poisson(270, 10**5)
    low, high = 900 * Funnel.of(result).limits(0.3, np.array([900.0]), 0.95)
    assert np.mean((low <= counts) & (counts <= high)) == pytest.approx(0.95, abs=0.01)
