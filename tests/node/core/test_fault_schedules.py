"""Seeded fault schedules against the real round and link logic.

FAULT_SCHEDULES sets how many are played, and FAULT_SEED the first seed.
"""

import logging
import os

import pytest

from support.fault_invariants import check
from support.fault_schedules import Schedule
from support.quiet_schedules import QuietSchedule, check_quiet

FIRST = int(os.environ.get("FAULT_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("FAULT_SCHEDULES", "200")))
SEEDS_A_TEST = 20


@pytest.mark.parametrize(
    "first",
    [
        FIRST,
        *(pytest.param(s, marks=pytest.mark.system) for s in SEEDS[SEEDS_A_TEST::SEEDS_A_TEST]),
    ],
)
def test_the_invariants_hold(first, caplog):
    caplog.set_level(logging.INFO, "colme")
    for seed in range(first, min(first + SEEDS_A_TEST, SEEDS.stop)):
        play_and_check(seed, caplog)


@pytest.mark.parametrize(
    "first", [pytest.param(s, marks=pytest.mark.system) for s in SEEDS[:: 5 * SEEDS_A_TEST]]
)
def test_they_hold_for_mix_colme(first, caplog):
    caplog.set_level(logging.INFO, "colme")
    for seed in range(first, min(first + SEEDS_A_TEST, SEEDS.stop)):
        play_and_check(seed, caplog, algorithm="mix-colme", table=seed % 2 == 1)


@pytest.mark.parametrize(
    "seed", [FIRST, *(pytest.param(s, marks=pytest.mark.system) for s in SEEDS[10::10])]
)
def test_a_quiet_fleet_reaches_the_same_answer_and_falls_quiet_again(seed, caplog):
    play_and_check(seed, caplog, QuietSchedule, check_quiet)


def test_a_node_whose_last_answer_is_lost_is_not_refused(caplog):
    play_and_check(8091, caplog)


def test_a_repeated_batch_of_metrics_does_not_hide_the_later_ones(caplog):
    play_and_check(9405, caplog)


def test_results_count_though_their_node_dies_before_the_answer(caplog):
    play_and_check(4524, caplog)


def test_a_stream_that_looks_correlated_is_scored_as_such(caplog):
    play_and_check(4313, caplog, algorithm="mix-colme", table=True)


def play_and_check(seed, caplog, kind=Schedule, check=check, **overrides):
    caplog.clear()
    with kind(seed, **overrides) as schedule:
        try:
            check(schedule.play())
        except Exception as error:
            error.add_note(f"repeat it with FAULT_SEED={seed} FAULT_SCHEDULES=1")
            error.add_note("\n".join([str(schedule.options), *schedule.story]))
            raise


def test_a_seed_repeats_its_schedule():
    histories = []
    for _ in range(2):
        with Schedule(3) as schedule:
            schedule.play(["crash", "partition", "reset"])
            histories.append([(number, rows.tobytes()) for number, rows in schedule.estimates])
    assert histories[0] == histories[1]
