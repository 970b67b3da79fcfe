import numpy as np
import pandas as pd
import pytest

from colme.data.streams import streams_from
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent

LONG = pd.DataFrame({"agent": [0, 1, 0, 1], "value": [1.5, 3.5, 2.5, None]})
SHAPES = {
    "array": np.array([[1.5, 2.5], [3.5, np.nan]]),
    "masked array": np.ma.masked_equal([[1.5, 2.5], [3.5, -999]], -999),
    "ragged lists": [[1.5, None, 2.5], [3.5]],
    "mapping": {0: (1.5, 2.5), "1": pd.Series([pd.NA, 3.5], dtype="Float64")},
    "long frame": LONG,
    "long frame with nullable types": LONG.convert_dtypes(),
    "long frame indexed by agent": LONG.set_index("agent"),
    "wide frame": pd.DataFrame([[1.5, 3.5], [2.5, None]], pd.date_range("2024", periods=2)),
    "series of lists": LONG.groupby("agent")["value"].apply(list),
}


@pytest.mark.parametrize("data", SHAPES.values(), ids=SHAPES)
def test_every_shape_gives_the_same_streams(data):
    streams = streams_from(data, Experiment())
    assert by_agent(streams) == {"0": [1.5, 2.5], "1": [3.5]}
    assert streams.notes[-1].startswith("Skipped 1 empty or NA cell")


def test_three_dimensions_are_vectors():
    streams = streams_from(np.arange(8).reshape(2, 2, 2), Experiment())
    assert by_agent(streams) == {"0": [[0, 1], [2, 3]], "1": [[4, 5], [6, 7]]}
    assert len(streams.columns) == 2


def test_a_frame_is_ordered_by_its_time_index():
    frame = LONG.set_index(pd.date_range("2024", periods=4, tz="CET", name="at")[::-1])
    assert by_agent(streams_from(frame, Experiment(time_column="at")))["0"] == [2.5, 1.5]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (5, "not int"),
        ([], "no samples"),
        (pd.DataFrame(), "no named columns"),
        ([1.0, 2.0], "agent '0' is not a list of samples"),
        ({"a": ["x"]}, "agent 'a': the samples must be numbers"),
        ({"a": [1j]}, "must be numbers"),
        ({"a": [1, np.inf]}, "agent 'a', sample 1 is beyond the limit"),
        ({"a": [[1, 2]], "b": [1]}, "agent 'b'.*coordinates"),
        ({1: [1], "1": [2]}, "two agents called '1'"),
        (LONG.rename(columns={"value": "x"}), "with value_column"),
        (LONG.assign(value=[1, 2, "x", 4]), "row 2, column 'value'"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        streams_from(data, Experiment())


def test_a_column_cannot_be_chosen_from_an_array():
    with pytest.raises(InputError, match="time_column is for files"):
        streams_from([[1.0]], Experiment(time_column="t"))
