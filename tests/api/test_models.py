"""Models from a table to coefficients and predictions."""

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

import colme
from colme.cli.main import colme as command
from colme.testing import check_algorithm
from support.models import Line, as_outcomes, features_of, frame_of, linear_rows


def homes():
    random = np.random.default_rng(0)
    table = pandas.DataFrame(
        {
            "agent": np.repeat([f"home{n}" for n in range(8)], 20),
            "time": pandas.to_datetime(random.integers(0, 10**6, 160), unit="s"),
            "area": random.normal(100, 20, 160),
            "kids": random.choice(["0", "1", "3+"], 160),
        }
    )
    wave = np.sin(2 * np.pi * (table["time"] - table["time"].dt.floor("D")).dt.seconds / 86_400)
    table["value"] = 3 + 0.1 * table["area"] + 2 * (table["kids"] == "3+") + wave
    table["value"] += random.normal(0, 0.05, 160)
    table.loc[5, "area"] = np.nan
    return table


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    homes().to_csv(folder / "homes.csv", index=False)
    settings = {"features": "area,kids", "cycle": "24h", "time_column": "time", "settle": 20}
    colme.simulate(data=folder / "homes.csv", out=folder / "out", **settings)
    return folder / "out"


def test_coefficients_are_in_the_users_units(results):
    table = pandas.read_csv(results / "coefficients.csv")
    assert list(table) == ["agent", "term", "estimate", "pooled_low", "pooled_high", "local"]
    found = table[table["agent"] == "home3"].set_index("term")["estimate"]
    truth = {"intercept": 3, "area": 0.1, "kids=1": 0, "kids=3+": 2, "sin1(24h)": 1, "cos1(24h)": 0}
    assert found[list(truth)].to_dict() == pytest.approx(truth, rel=0.05, abs=0.05)
    assert found["area"] == pytest.approx(0.1, abs=0.002)
    summary = colme.Result.load(results).summary
    assert "Skipped 1 row with no number for 'area'." in summary["warnings"]
    assert summary["gain"]["low"] > 0
    page = (results / "report.html").read_text()
    assert "<h2>Coefficients</h2>" in page
    assert "<h2>The cycle of 24h</h2>" in page


def test_predict_keeps_the_rows_and_serves_strangers_gaps_and_new_categories(results, tmp_path):
    (tmp_path / "new.csv").write_text(
        "agent,time,area,kids,note\n"
        "home1,2030-01-01 06:00,50,3+,=1+1\n"
        "stranger,2030-01-01 18:00,50,0,-1e-5\n"
        "home1,2030-01-01 06:00,,3+,\n"
        "home1,2030-01-01 06:00,50,9,\n"
    )
    flags = ["--data", str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")]
    assert CliRunner().invoke(command, ["predict", str(results), *flags]).exit_code == 0
    table = pandas.read_csv(tmp_path / "out.csv")
    assert table["note"][:2].tolist() == ["'=1+1", "-1e-5"]
    assert table["prediction"][:2].tolist() == pytest.approx([11, 7], abs=0.1)
    assert table["prediction_local"].isna().tolist() == [False, True, False, False]
    assert table["prediction_low"][2] < 13 < 19 < table["prediction_high"][2]
    assert table["prediction_low"][3] < 9 < table["prediction_high"][3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "b-colme"}, "b-colme estimates means"),
        ({"rewire": True}, "--rewire is for means"),
        ({"model": "logistic"}, "needs values of 0 or 1, and home0 has"),
        ({"model": "lineer"}, "there is no 'lineer'"),
        ({"features": "aera"}, "Did you mean 'area'"),
        ({"features": "value"}, "is the value"),
        ({"features": "time"}, "160 coefficients, and the limit is 64"),
        ({"features": (), "model": "linear"}, "needs --features or --cycle"),
        ({"cycle": "24"}, "such as 24h"),
        ({"categories": {"kids": ["0"]}}, "not among --features"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, message):
    with pytest.raises(colme.InputError, match=message):
        colme.simulate(data=homes(), **{"features": "area"} | settings)


@pytest.mark.parametrize("model", ["mix-linear", "mix-logistic", "line"])
def test_results_depend_on_neither_placement_nor_a_restart(model, tmp_path, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)
    rows = as_outcomes(linear_rows([[1, -1], [0, 2]] * 3, 10))
    frame_of(rows).to_csv(tmp_path / "rows.csv", index=False)
    table = {"data": tmp_path / "rows.csv", "features": features_of(rows), "means": [0, 1]}
    size = {"agents": 6, "degree": 3, "rounds": 10, "sigma": None}
    check_algorithm(colme.find_algorithm(model), **table | size)


def test_a_cycle_does_not_take_milliseconds_or_hours_for_seconds_unremarked(results):
    table = homes()
    seconds = 1_735_689_600 + (table["time"] - table["time"].min()).dt.total_seconds()
    settings = {"cycle": "24h", "time_column": "time", "settle": 0}
    with pytest.raises(colme.InputError, match="needs each row's time"):
        colme.simulate(data=table.drop(columns="time"), cycle="24h")
    with pytest.raises(colme.InputError, match="too many for seconds since 1970"):
        colme.simulate(data=table.assign(time=1e20 * seconds), **settings)
    fine, plain = (colme.predict(results, table.assign(time=n * seconds)) for n in (1000, 1))
    assert fine["prediction"] == pytest.approx(plain["prediction"])
    for times, is_doubted in ((seconds, False), (seconds // 3600, True)):
        summary = colme.simulate(data=table.assign(time=times), **settings).summary
        assert ("read as seconds" in str(summary["warnings"])) == is_doubted


def test_a_features_dropped_unit_is_named(caplog):
    table = homes().dropna().assign(area=lambda rows: rows["area"].map("{:.0f} g".format))
    result = colme.simulate(data=table, features="area", settle=0)
    assert "Dropped the unit 'g' of the feature 'area'" in str(result.summary["warnings"])
    colme.predict(result, table.assign(area="1 kg"))
    assert "Dropped the unit 'kg' of the feature 'area'" in caplog.text


def test_a_category_is_known_with_or_without_a_decimal_point(results, tmp_path):
    rows = "".join(f"home0,1970-01-02 06:00,100,{kids}\n" for kids in ("1", "1.0", "0"))
    (tmp_path / "new.csv").write_text("agent,time,area,kids\n" + rows)
    one, same, other = colme.predict(results, tmp_path / "new.csv")["prediction"]
    assert one == same != other


@pytest.mark.parametrize("model", ["linear", "line"])
def test_each_metric_has_its_own_models_for_strangers_too(tmp_path, model, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)
    parts = {"up": linear_rows([[2]] * 12, 30, 0.05), "down": linear_rows([[-3]] * 11, 30, 0.05)}
    table = pandas.concat(frame_of(rows).assign(what=name) for name, rows in parts.items())
    settings = {"features": "x0", "model": model, "metric_column": "what", "settle": 20}
    colme.simulate(data=table, out=tmp_path, no_report=True, **settings)
    asked = pandas.DataFrame({"agent": ["a0", "a0", "new", "a11"], "what": [*parts] * 2, "x0": 1})
    found = colme.predict(tmp_path, asked)
    assert found["prediction"] == pytest.approx([2, -3, 2, -3], abs=0.3)
    assert np.isnan(found["prediction_local"]).tolist() == [False, False, True, True]
    with pytest.raises(colme.InputError, match="no metric 'flat'; choose among"):
        colme.predict(tmp_path, asked.assign(what="flat"))
    if model == "line":
        assert colme.learner_of(tmp_path, "a1", "down").slopes == pytest.approx([-3], abs=0.15)
    else:
        slopes = pandas.read_csv(tmp_path / "coefficients.csv").query("term == 'x0'")
        assert list(slopes)[:3] == ["agent", "metric", "term"]
        assert slopes.groupby("metric")["estimate"].mean().round().to_dict() == {
            "up": 2,
            "down": -3,
        }
