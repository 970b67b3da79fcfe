"""What a sample keeps beside its value: its time, its unit and its weight."""

import numpy as np
import pandas as pd
import pytest

import colme
from colme.data.moments import moment_of
from colme.data.streams import load_streams, streams_from
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent

TEN = 1_710_496_800  # 15 March 2024 at 10:00 in UTC


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2024-03-15 10:00", None),
        ("2024-03-15T10:00:00Z", 0),
        ("2024-03-15T15:30:00.000+05:30", 5.5),
        ("2024-03-15T06:30:00-0330", -3.5),
        ("2024-03-15 15:00 UTC +05:00", 5),
        ("2024-03-15 11:00 GMT+1", 1),
        ("2024-03-15 10:00:00 +0000 UTC", 0),
        ("2024-03-15 11:00:00.000000001 +0100 CET m=+0.51", 1),
        ("2024-03-15 11:00:00 CET", 1),
        ("Mar 15, 2024 3:00 AM PDT", -7),
        ("2024-03-15 06:00:00 America/New_York", -4),
        ("2024-03-15T11:00:00+01:00[Europe/Paris]", 1),
        ("Fri Mar 15 10:00:00 2024", None),
        ("Fri Mar 15 06:00:00 EDT 2024", -4),
        ("Fri Mar 15 2024 11:00:00 GMT+0100 (Central European Standard Time)", 1),
        ("15/Mar/2024:12:00:00 +0200", 2),
        ("2024-03-15 10:00:00 IST", None),
        ("March 15, 2024 at 10:00AM", None),
        ("20240315100000", None),
        ("20240315T100000Z", 0),
        ("202403151000", None),
        *((f"{TEN}{zeros}", None) for zeros in ("", "000", "000000", "000000000")),
    ],
)
def test_a_time_means_the_same_in_a_table_and_in_a_live_record(load, text, hours):
    streams, moment = load(f"agent;value;at\na;1;{text}\n", time_column="at"), moment_of(text)
    assert [*streams.times, moment.seconds] == pytest.approx([TEN, TEN], abs=1e-6)
    if hours is None:
        assert streams.utc_offsets is None
        assert np.isnan(moment.offset)
    else:
        assert [*streams.utc_offsets, moment.offset] == [3600 * hours] * 2


@pytest.mark.parametrize("text", ["garbage", "2024-03-15 10:00 XYZ", "2024-03-15 25:00", "1e300"])
def test_what_is_no_time(text):
    with pytest.raises(ValueError, match="is not a time"):
        moment_of(text)


def test_times_follow_their_samples_across_a_change_of_the_clocks(load):
    rows = "2024-03-31 03:00 CEST,2,4\n2024-03-31 01:00 CET,1,\n"
    streams = load(f"at,a,b\n{rows}", time_column="at")
    assert by_agent(streams) == {"a": [1, 2], "b": [4]}
    assert (streams.times - 1_711_843_200).tolist() == [0, 3600, 3600]
    assert streams.utc_offsets.tolist() == [3600, 7200, 7200]


def test_a_column_called_time_is_kept_but_does_not_sort(load):
    streams = load("Date,Time,agent,value\n15.03.2024,11:00,a,2\n15.03.2024,10:00,a,1\n")
    assert (by_agent(streams), streams.times.tolist()) == ({"a": [2, 1]}, [TEN + 3600, TEN])


@pytest.mark.parametrize(("cell", "note"), [("soon", "not a time"), ("01/03/2024", "--date-order")])
def test_times_are_never_guessed(load, cell, note):
    streams = load(f"time,agent,value\n01/02/2024,a,1\n{cell},a,2\n")
    assert streams.times is None
    assert note in streams.notes[0]


def test_overlapping_exports_count_once(tmp_path):
    for name, rows in {"may": "1,5 2,6 2,6 3,7", "spring": "2,6 2,6 3,7 4,7 1,9"}.items():
        lines = (f"a,2024-05-0{row}\n" for row in rows.split())
        (tmp_path / f"{name}.csv").write_text("agent,time,value\n" + "".join(lines))
    streams = load_streams(Experiment(data=tmp_path))
    assert by_agent(streams) == {"a": [5, 6, 6, 7, 7, 9]}
    assert "Dropped 3 repeats" in streams.notes[0]
    assert len(load_streams(Experiment(data=tmp_path, keep_repeats=True)).values) == 9


@pytest.mark.parametrize("rows", ["a,t,1 K,\na,p,2 hPa,\n", "a,t,1,K\na,p,2,hPa\n"])
def test_each_metric_has_its_unit(load, rows):
    streams = load(f"agent,what,value,unit\n{rows}", metric_column="what")
    assert streams.units == {"t": "K", "p": "hPa"}


@pytest.mark.parametrize("kind", ["trials", "exposure", "error"])
def test_weights_follow_their_samples(kind):
    frame = pd.DataFrame({"agent": [*"abaa"], "value": [1, 2, None, 3], "n": [10, 20, None, 30]})
    streams = streams_from(frame, Experiment(**{f"{kind}_column": "n"}))
    assert by_agent(streams) == {"a": [1, 3], "b": [2]}
    assert (streams.weight, streams.weights.tolist()) == (kind, [10, 30, 20])


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        *(("trials", row) for row in ("4,3", "-1,3", "1,")),
        *(("exposure", row) for row in ("0,0", "-1,3", "1,NA")),
        ("error", "1,-0.1"),
    ],
)
def test_an_impossible_row_is_refused(load, kind, row):
    with pytest.raises(InputError, match=f"line 3, column 'n': .*{kind}"):
        load(f"agent,value,n\na,1,2\na,{row}\n", **{f"{kind}_column": "n"})


def test_a_table_of_rates_needs_only_its_trials_named(load):
    streams = load("patients,ward,infections\n30,A,2\n140,B,11\n", trials_column="patients")
    assert by_agent(streams) == {"A": [2], "B": [11]}


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("ward,infections,patients\n7,2,30\n8,11,140\n", "--agent-column"),
        ("ward,town,infections,patients\nA,Ely,2,30\nB,Rye,11,140\n", "--agent-column"),
        ("ward,infections,deaths,patients\nA,2,0,30\nB,11,1,140\n", "--value-column"),
    ],
)
def test_columns_of_rates_are_not_guessed_among_several(load, text, flag):
    with pytest.raises(InputError, match=rf"is called '\w+'\. Choose among .* with {flag}"):
        load(text, trials_column="patients")


@pytest.mark.parametrize("kind", ["trials", "exposure"])
@pytest.mark.parametrize("rate", ["0.079", "7.9"])
def test_a_rate_is_not_taken_for_a_count(load, kind, rate):
    with pytest.raises(InputError, match=f"line 3, column 'value': {rate} looks like a rate"):
        load(f"agent,value,n\na,0,12\nb,{rate},140\n", **{f"{kind}_column": "n"})


def test_draws_and_weighted_surveys_may_count_in_fractions(load):
    assert by_agent(load("agent,value,n\na,3.5,7\n", trials_column="n")) == {"a": [3.5]}
    assert by_agent(load("agent,value,n\na,3.2,7.7\n", trials_column="n")) == {"a": [3.2]}


def test_a_table_has_one_kind_of_weight(load):
    with pytest.raises(InputError, match="at most one of"):
        load("agent,value,n,e\na,1,2,3\n", trials_column="n", error_column="e")


def test_each_metric_learns_its_own_model():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"agent": [*"aabbcc"] * 30, "what": ["up", "down"] * 90})
    frame["x"] = random.normal(size=180)
    frame["value"] = frame.x * np.tile([2, -3], 90) + random.normal(0, 0.1, 180)
    result = colme.simulate(data=frame, metric_column="what", features="x")
    asked = pd.DataFrame({"agent": "b", "what": ["up", "down"], "x": 1})
    assert colme.predict(result, asked)["prediction"] == pytest.approx([2, -3], abs=0.1)
