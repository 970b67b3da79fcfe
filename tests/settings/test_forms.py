"""Settings in groups, and the forms that they take outside a process."""

import json
import pickle
from pathlib import Path

import pytest

from colme.deploy.prepare import prepare
from colme.settings.experiment import GROUP_OF, GROUPS, Experiment, Settings
from colme.settings.files import ALWAYS_FILLED, identity_of, stored_defaults

COMMANDS = Path(__file__).parents[1] / "formats/v2/commands.json"


def test_each_setting_is_in_one_group_and_has_its_flat_name_too():
    assert list(GROUP_OF) == list(Experiment.model_fields)
    assert len(GROUP_OF) == sum(len(group.model_fields) for group in GROUPS.values())
    assert not GROUPS.keys() & GROUP_OF.keys()
    settings = pickle.loads(pickle.dumps(Settings(sigma=3, valid="0:1")))
    assert (settings.method.sigma, settings.estimates.valid) == (3, "0:1")
    assert [getattr(settings, name) for name in ("sigma", "valid")] == [3, "0:1"]
    with pytest.raises(AttributeError, match="no setting 'sigm'"):
        _ = settings.sigm


def test_a_copy_leaves_the_original_alone():
    settings = Settings(seed=1, agents=5)
    other = settings.but(seed=2, drift=True)
    assert (other, settings) == (Settings(seed=2, agents=5, drift=True), Settings(seed=1, agents=5))


def test_a_live_node_is_sent_no_setting_of_an_experiments_streams():
    sent = json.loads(prepare(Experiment(live=True)).settings.to_wire(everything=False))
    assert "interval" in sent and not sent.keys() & {"noise", "resample", "means", "out"}


def test_a_value_that_was_filled_in_for_a_new_setting_is_not_part_of_a_runs_identity():
    filled = Settings(release="exact")
    assert identity_of(filled, Experiment()) == identity_of(Settings(), Experiment())
    assert identity_of(filled, Experiment(release="exact"))["release"] == "exact"


def test_the_defaults_of_the_release_are_still_known():
    """If this fails, a default has changed: add the old one to STORED_DEFAULTS."""
    stored = json.loads(COMMANDS.read_text())[0]
    assert stored["line"] == "--rounds=5"
    then, known = stored["summary"]["settings"], stored_defaults()
    differing = {name for name in then if then[name] != known[name]}
    assert differing == {*ALWAYS_FILLED, "rounds", "sigma", "no_report"}
