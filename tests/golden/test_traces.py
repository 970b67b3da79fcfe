"""Today's code gives the numbers that the release gave. record.py says how they were recorded."""

import json

import pytest
from golden.cases import SCHEDULES, SIMULATIONS, SITES
from golden.tracing import FOLDER, Tracer, assert_same

from colme.coordinator.folder import collect_result
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.node.core.view import View
from colme.protocol.records import EVENT_KINDS
from colme.settings.experiment import Experiment
from support.samples import new_samples


def make_job(settings):
    return prepare(Experiment(**settings))


def past_estimates(database, node, place, dimensions):
    _, readings = database.history(node, place, dimensions)
    return readings["estimate"]


tracer = Tracer(
    make_job,
    collect_result,
    Database,
    EVENT_KINDS,
    past_estimates,
    new_samples,
    View.estimates,
)


def recorded(case):
    return json.loads((FOLDER / f"{case}.json").read_text())


@pytest.mark.parametrize("case", SIMULATIONS)
def test_a_simulation_is_as_in_the_release(case):
    assert_same(tracer.simulate(SIMULATIONS[case]), recorded(case))


@pytest.mark.parametrize("case", SCHEDULES)
def test_a_run_with_faults_is_as_in_the_release(case):
    assert_same(tracer.play(SCHEDULES[case], seed=99, latency=0.002), recorded(case))


@pytest.mark.parametrize("case", SITES)
def test_gateways_answer_as_in_the_release(case):
    site = SITES[case]
    assert_same(tracer.feed(site, seed=99, latency=0.002), recorded(case), site.tolerance)
