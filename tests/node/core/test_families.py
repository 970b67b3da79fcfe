"""Families in a live run, on real cores with a virtual clock."""

import numpy as np
import pytest

from colme import InputError
from colme.node.core.boundary import NewSamples, SaveSamples
from colme.protocol import limits
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series


def send(site, metric, agents, values, **columns):
    series = [Series(str(agent), metric) for agent in agents]
    columns = {name: np.array(column, float) for name, column in columns.items()}
    records = Incoming(series, np.array(values, float)[:, None], **columns)
    site.nodes["hub"].submit(NewSamples(records), SaveSamples())


def shown(site, metric):
    return [each for each in site.nodes["hub"].view.estimates() if each.metric == metric]


def restart(site):
    site.nodes["hub"].kill()
    site.start("hub")


def test_a_record_chooses_its_family_and_one_gateway_holds_several(fleet):
    site, random = fleet(), np.random.default_rng(0)
    site.start("hub")
    send(site, "faults", range(12), [2, *random.binomial(1000, 0.1, 11)], trials=[2, *[1000] * 11])
    send(site, "heat", np.arange(12).repeat(5), random.normal(20, 1, 60))
    assert shown(site, "faults")[0].estimate == 1
    site.wait(12)
    restart(site)
    send(site, "faults", [1, 1], [90_000, 7], trials=[1e6, np.nan])
    site.wait(12)
    few, many, *_ = shown(site, "faults")
    assert (few.local_mean, few.trials, few.flags) == (1, 2, [])
    assert 0.08 < few.pooled_high < 0.25 and few.estimate == pytest.approx(0.1, abs=0.03)
    assert (many.trials, many.set_aside) == (1_001_000, 1)
    assert "weights_differ" in many.flags
    assert [each.estimate for each in shown(site, "heat")] == pytest.approx([20] * 12, abs=1)


@pytest.mark.parametrize("settings", [{"algorithm": "b-colme"}, {"privacy": 1, "valid": "0:9"}])
def test_a_run_that_cannot_weigh_records_never_averages_them(fleet, settings):
    site = fleet(**settings)
    site.coordinator.kill()
    site.start("hub")
    send(site, "faults", [0], [3], trials=[10])
    site.start_coordinator()
    site.wait(8)
    with pytest.raises(InputError, match='"trials" needs a run of mix-colme'):
        send(site, "faults", [0], [3], trials=[10])
    (only,) = shown(site, "faults")
    assert only.samples == 0 and "weights_differ" in only.flags


def test_rates_that_wait_past_the_limit_keep_their_totals(fleet, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", 400)
    site = fleet()
    site.coordinator.kill()
    site.start("hub")
    send(site, "calls", [0] * 600, np.arange(600) % 4, exposure=[0.5] * 600)
    site.start_coordinator()
    site.wait(8)
    (only,) = shown(site, "calls")
    assert (only.estimate, only.exposure) == pytest.approx((3, 300))


def test_naming_a_kind_later_drops_the_totals_and_a_restart_loses_no_increase(fleet):
    site = fleet(drift=False)
    site.start("hub")
    send(site, "energy", [0] * 20, 1000 + 5 * np.arange(20))
    send(site, "heat", [0] * 3, [19, 20, 21])
    site.wait(4)
    assert shown(site, "energy")[0].flags == ["counter_like"]
    site.restart_coordinator(drift=False, kind="energy=counter")
    site.wait(8)
    send(site, "energy", [0] * 3, [1100, 1104, 1110])
    site.wait(2)
    restart(site)
    send(site, "energy", [0], [1118])
    (energy,), (heat,) = shown(site, "energy"), shown(site, "heat")
    assert (energy.samples, energy.local_mean, heat.samples) == (3, 6, 3)


@pytest.mark.parametrize("half_life", [200, "200min"])
def test_a_batch_fades_as_its_readings_would_one_by_one(fleet, half_life):
    site = fleet(half_life=half_life, drift=False)
    site.start("hub")
    values = np.linspace(0, 10, 1000) + np.random.default_rng(0).normal(size=1000)
    for part in np.array_split(np.arange(1000), 2):
        send(site, "heat", 0 * part, values[part], times=1e9 + 60 * part)
    site.wait(4)
    weights, (only,) = 0.5 ** (np.arange(1000)[::-1] / 200), shown(site, "heat")
    assert only.local_mean == pytest.approx(np.average(values, weights=weights), rel=1e-3)
    assert only.samples == pytest.approx(weights.sum(), rel=0.02)
