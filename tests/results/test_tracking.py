"""Tables with times, from `simulate` to the files and the commands."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import colme
from colme.cli.tracking import alerts, forecast
from colme.protocol.errors import InputError
from support.weather import weather

TRUTH = weather(96, 6)
TIMES = pd.date_range("2024-03-01", periods=len(TRUTH), freq="h", tz="UTC")


def long(table, times=TIMES):
    names = ["=a", *"bcdef"][: table.shape[1]]
    wide = pd.DataFrame(table, pd.Index(times[: len(table)], name="time"), names)
    return wide.melt(var_name="agent", ignore_index=False).dropna().reset_index()


def simulate(frame, **settings):
    return colme.simulate(data=frame, time_column="time", settle=0, no_report=True, **settings)


@pytest.fixture(scope="module")
def table():
    table = TRUTH.copy()
    table[:10, 1] = table[70:80, 2] = table[88:, 3] = np.nan
    return table


@pytest.fixture(scope="module")
def result(table, tmp_path_factory):
    return simulate(long(table), out=tmp_path_factory.mktemp("tracked"))


def test_readings_have_a_row_for_each_series_and_step(result):
    assert "steps of 1h, with seasons of 1d and 7d" in result.summary["steps"].values()
    written = pd.read_csv(result.path / "readings.csv", float_precision="round_trip")
    assert ",".join(written) == (
        "time,agent,metric,value,expected,expected_low,expected_high,forecast,filled,flags"
    )
    assert written.groupby("agent").size().to_dict() == dict.fromkeys(["'=a", *"cdef"], 96) | {
        "b": 86
    }
    gappy = written[written.agent == "c"]
    assert gappy.time.iloc[0] == "2024-03-01T00:00:00Z"
    np.testing.assert_array_equal(gappy.filled[:70], TRUTH[:70, 2])
    assert np.abs(gappy.filled - TRUTH[:, 2])[70:80].mean() < 0.8
    loaded = colme.Result.load(result.path).to_frame("readings")
    pd.testing.assert_frame_equal(loaded, result.to_frame("readings"))
    assert loaded.time[0] == TIMES[0]


def test_estimates_give_the_level_now(result):
    rows = result.to_frame().set_index("agent")
    assert rows.now["f"] == TRUTH[-1, 5]
    assert rows.now_low["d"] < TRUTH[-1, 3] < rows.now_high["d"]
    assert rows.last_time["d"] == "2024-03-04T15:00:00Z"
    assert "silent" in rows["flags"]["d"]


def test_the_commands_give_alerts_and_forecasts(result):
    def run(command, *words):
        return pd.read_csv(
            io.StringIO(CliRunner().invoke(command, [str(result.path), *words]).stdout)
        )

    found = run(alerts, "--csv")
    pd.testing.assert_frame_equal(found, pd.read_csv(result.path / "alerts.csv"))
    assert list(found.agent) == ["d", "c"]
    assert (found.end[1], found.detail[0]) == (
        "2024-03-04T08:00:00Z",
        "No reading since 2024-03-04T15:00:00Z.",
    )
    ahead = run(forecast, "--ahead", "6h")
    assert (len(ahead), ahead.time[0]) == (36, "2024-03-05T00:00:00Z")
    assert ((ahead.forecast_low < ahead.forecast) & (ahead.forecast < ahead.forecast_high)).all()
    with pytest.raises(InputError, match="forecasts reach"):
        result.forecast("3y")


def test_an_alert_names_the_unit_of_its_metric(tmp_path):
    table = TRUTH[:, :3].copy()
    table[80:, 0] = 12.5
    units = {"heat": "°C", "load": "kW", "other": None}
    frame = pd.concat(long(table).assign(metric=m, unit=unit) for m, unit in units.items())
    found = simulate(frame, metric_column="metric", out=tmp_path).to_frame("alerts")
    assert dict(zip(found.metric, found.detail.str.partition(" since")[0], strict=True)) == {
        "heat": "Every reading has been 12.5 °C",
        "load": "Every reading has been 12.5 kW",
        "other": "Every reading has been 12.5",
    }
    assert "12.5 kW" in CliRunner().invoke(alerts, [str(tmp_path)]).stdout


def test_later_rows_jitter_and_a_wrong_date_change_nothing(table, result):
    frame = long(np.vstack([table[:30], table[30:40] + 9]))
    frame["time"] += pd.to_timedelta(np.random.default_rng(0).integers(-120, 120, len(frame)), "s")
    frame.loc[len(frame)] = pd.Timestamp("2099-01-01", tz="UTC"), "f", 10.0
    other = simulate(frame)
    assert "leaves out 1 reading" in str(other.summary["warnings"])
    ours, theirs = (r.to_frame("readings").set_index(["time", "agent"]) for r in (result, other))
    columns, early = ["expected", "forecast"], theirs.sort_index()[: TIMES[29]]
    pd.testing.assert_frame_equal(early[columns], ours.loc[early.index, columns], atol=1e-4)


def test_counters_and_angles_are_tracked_as_what_they_are():
    counter = long(np.cumsum(np.full((30, 2), 5.0), axis=0)).assign(metric="energy")
    angles = long((TRUTH[:30, :2] - 10) % 360).assign(metric="wind")
    kinds = ["energy=counter", "wind=angle"]
    found = simulate(pd.concat([counter, angles]), metric_column="metric", kind=kinds)
    ahead = found.to_frame("forecast", ahead="3h").set_index("metric").forecast
    np.testing.assert_allclose(ahead["energy"], 5)
    assert ((ahead["wind"].between(0, 15)) | (ahead["wind"].between(345, 360))).all()


def test_without_regular_times_nothing_is_tracked():
    times = TIMES[0] + pd.to_timedelta(np.random.default_rng(0).exponential(9e3, 40).cumsum(), "s")
    for found in (simulate(long(TRUTH[:40], times)), simulate(long(TRUTH[:20]), step="off")):
        assert "now" not in found.estimates
        assert not found.readings
    with pytest.raises(InputError, match="--step 1h needs"):
        colme.simulate(step="1h")


@pytest.mark.system
def test_nodes_that_exchange_the_sums_give_the_same(table, result):
    spread = colme.run(data=long(table), time_column="time", settle=0, nodes=4)
    ours, theirs = (r.to_frame("readings").set_index(["agent", "time"]) for r in (result, spread))
    pd.testing.assert_frame_equal(ours.sort_index(), theirs.sort_index(), atol=0.01)
