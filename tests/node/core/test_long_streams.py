"""Past 2,000 rows, a family takes more and more of a stream in each round."""

import numpy as np
import pytest

import colme
from colme.deploy.prepare import prepare
from colme.node.core.sources import Replay
from colme.protocol.readings import Readings
from colme.settings.experiment import Experiment

LENGTHS = (9000, 2021, 5)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("long") / "long.csv", np.random.default_rng(0)
    rows = (f"s{n},{x}\n" for n, size in enumerate(LENGTHS) for x in rng.normal(n, 1, size))
    path.write_text("agent,value\n" + "".join(rows))
    return path


def test_each_row_comes_once_and_in_order(table):
    settings = prepare(Experiment(data=table)).settings
    # 2,000 * 1.01 ** 152 is over 9,000, and rounding down to whole rows costs two more rounds.
    assert settings.method.rounds == 2154
    rows = np.arange(3).repeat(LENGTHS)
    replay = Replay(settings, np.arange(3), Readings(rows, np.arange(len(rows))[:, None]))
    rounds = [replay.at(number) for number in range(1, 2155)]
    assert [len(each.rows) for each in rounds[1999:2002]] == [2, 20 + 20, 20 + 1]
    taken = Readings.joined(rounds)
    assert taken.values[np.argsort(taken.rows, stable=True), 0].tolist() == [*range(len(rows))]


@pytest.mark.parametrize(
    ("asked", "rounds"),
    [({"algorithm": "b-colme"}, 9000), ({"rounds": 3000}, 3000), ({"growth": 0}, 9000)],
)
def test_others_keep_to_one_row_a_round(table, asked, rounds):
    settings = prepare(Experiment(data=table, **asked)).settings
    assert (settings.method.rounds, settings.replayed_rows) == (rounds, rounds)


def test_the_estimates_count_every_row(table, monkeypatch):
    monkeypatch.setattr("colme.protocol.pacing.SINGLE_ROWS", 20)
    result = colme.simulate(data=table, growth=0.7, settle=2)
    values = np.loadtxt(table, delimiter=",", skiprows=1, usecols=1)
    means = [part.mean() for part in np.split(values, np.cumsum(LENGTHS)[:-1])]
    assert result.estimates["samples"].tolist() == list(LENGTHS)
    np.testing.assert_allclose(result.estimates["local_mean"], means)


@pytest.mark.parametrize(
    ("asked", "why"),
    [({"algorithm": "b-colme"}, "one sample a round"), ({"resample": True}, "in order")],
)
def test_growth_is_refused_where_it_cannot_work(table, asked, why):
    with pytest.raises(colme.InputError, match=why):
        prepare(Experiment(data=table, growth=0.1, **asked))
