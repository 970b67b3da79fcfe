"""Models on gateways and plain nodes of the virtual cluster."""

import pytest

from colme import InputError
from colme.coordinator.folder import collect_result
from colme.node.core.boundary import SaveSamples
from colme.protocol.series import Series
from support.models import linear_rows
from support.samples import new_samples, predicted

MODEL = {"features": ["x", "z"], "agents": 8}
ROWS = linear_rows([[2, -1]] * 8, 40, noise=0.1)
SENSORS = [Series(f"s{n}", "") for n in range(6)]


def feed(site, rows):
    site.nodes["hub"].submit(
        new_samples(dict(zip(SENSORS, rows[:6], strict=True)), 2), SaveSamples()
    )
    site.nodes["plain"].submit(new_samples({0: rows[6], 1: rows[7]}, 2), SaveSamples())


def prediction(site, node, key):
    return predicted(site.nodes[node].view, [key], [1, -1])["prediction"][0]


@pytest.fixture
def site(fleet, request):
    site = fleet(**MODEL, release=getattr(request, "param", None))
    site.start("hub")
    site.start("plain", 2)
    site.wait(2)
    return site


@pytest.mark.parametrize(("site", "rows"), [("exact", 3), ("blurred", 6)], indirect=["site"])
def test_few_rows_are_enough_and_strangers_are_served(site, rows):
    feed(site, ROWS[:, :rows])
    site.wait(25)
    for node, key in (("hub", SENSORS[0]), ("hub", Series("new", "")), ("plain", 1)):
        assert prediction(site, node, key) == pytest.approx(3, abs=0.6)
    table = collect_result(site.coordinator.run, None).coefficients
    assert table["estimate"][table["term"] == "x"] == pytest.approx([2] * 8, abs=0.5)


def test_rows_outlive_a_crash_and_a_lost_coordinator(site):
    feed(site, ROWS)
    site.nodes["hub"].kill()
    site.start("hub")
    site.wait(3)
    site.lose_coordinator()
    site.restart_coordinator(**MODEL, level=0.9)
    site.wait(15)
    assert site.nodes["hub"].run.settings.level == 0.9
    found = predicted(site.nodes["hub"].view, SENSORS[:1], [1, -1])
    assert found["prediction_local"][0] == pytest.approx(3, abs=0.1)
    with pytest.raises(InputError, match="cannot change --features"):
        site.restart_coordinator(features=["x"], agents=8)


def test_a_node_does_not_follow_a_coordinator_with_another_model(site, caplog):
    feed(site, ROWS)
    site.wait(3)
    site.lose_coordinator()
    site.restart_coordinator(features=["z", "x"], agents=8)
    site.wait(10)
    assert not site.coordinator.run.members
    assert prediction(site, "plain", 0) == pytest.approx(3, abs=0.1)
