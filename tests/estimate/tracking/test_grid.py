import numpy as np
import pytest

from colme.estimate.tracking.grid import DAY, HOUR, MONTH, WEEK, YEAR, Grid, regular_step

RNG = np.random.default_rng(0)


def seconds(*texts):
    return np.array(texts, "datetime64[s]").astype(float)


@pytest.mark.parametrize(
    ("intervals", "step"),
    [
        (HOUR + RNG.normal(0, 120, 50), HOUR),
        (HOUR * RNG.choice([1, 1, 1, 2, 5], 50), HOUR),
        (DAY * np.array([31, 28, 31, 30, 31, 30]), MONTH),
        (DAY * np.array([365, 366, 365, 365, 365]), YEAR),
        (np.full(9, 45), 45),
        (RNG.exponential(HOUR, 200), None),
        (np.full(3, HOUR), None),
        (np.full(50, 0.001), None),
    ],
)
def test_the_step_is_found_where_there_is_one(intervals, step):
    assert regular_step(intervals.astype(float)) == pytest.approx(step)


def test_seasons_follow_from_the_step():
    found = [Grid.of(step).seasons for step in (HOUR, DAY, MONTH, YEAR)]
    assert found == [(DAY, WEEK), (WEEK,), (YEAR,), ()]


def test_a_reading_a_little_early_is_on_time_unless_readings_are_frequent():
    grid, times = Grid.of(HOUR), seconds("2024-05-01T13:55")
    assert grid.starts(grid.steps(times, HOUR)) == seconds("2024-05-01T14:00")
    assert grid.starts(grid.steps(times, 300)) == seconds("2024-05-01T13:00")


def test_months_follow_the_calendar():
    grid = Grid.of(3 * MONTH)
    steps = grid.steps(seconds("1969-12-31", "2024-03-31", "2024-03-31T22:00"), 3 * MONTH)
    assert (grid.starts(steps) == seconds("1969-10-01", "2024-01-01", "2024-04-01")).all()


def test_days_follow_local_time():
    grid = Grid.of(HOUR)._replace(zone=((0, HOUR), (100 * DAY, 2 * HOUR)))
    assert grid.phases(99 * 24 + 7)[0] == grid.phases(101 * 24 + 6)[0] == 8
