"""`colme deploy compose`, as far as it can be judged without Docker."""

import tomllib
from pathlib import Path

import pytest
import yaml

import colme
from colme.deploy.compose import ComposeOptions, place_agents, write_project
from colme.deploy.container_entry import claim_node, name_in
from colme.deploy.credentials import Credentials, issue
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.images import OFFICIAL_IMAGE, ROOT

READY_MADE = ComposeOptions(image="example/colme:1")


def services_in(folder):
    return yaml.safe_load((folder / "docker-compose.yml").read_text())["services"]


def test_the_shipped_and_the_written_services_differ_only_in_their_experiment(tmp_path):
    write_project(tmp_path, Experiment(), [1, 1], ComposeOptions())
    written, shipped = services_in(tmp_path), services_in(ROOT)
    specific = {"image", "build", "command", "deploy", "environment", "volumes"}

    shipped = {name: s for name, s in shipped.items() if s.pop("profiles") == ["experiment"]}
    assert list(written) == list(shipped)
    for name, service in shipped.items():
        assert set(service) == set(written[name])
        for key in set(service) - specific:
            assert service[key] == written[name][key]
        assert written[name]["environment"].items() <= service["environment"].items()
        assert set(service["volumes"]) <= set(written[name]["volumes"])
    assert written["coordinator"]["build"]["args"]["BASE_IMAGE"] == OFFICIAL_IMAGE
    assert OFFICIAL_IMAGE in shipped["coordinator"]["build"]["args"]["BASE_IMAGE"]
    assert f"ARG BASE_IMAGE={OFFICIAL_IMAGE}\n" in (ROOT / "Dockerfile").read_text()


def test_overwriting_keeps_results_and_may_read_the_projects_own_data(tmp_path):
    (tmp_path / "sensors").mkdir()
    (tmp_path / "sensors/a.csv").write_text("value\n1\n3\n")
    (tmp_path / "sensors/b.csv").write_text("value\n10\n20\n")
    project = tmp_path / "project"
    write_project(project, Experiment(data=tmp_path / "sensors"), [1, 1], READY_MADE)
    (project / "results/precious").touch()

    again = Experiment(data=project / "experiment/data/files", overwrite=True)
    write_project(project, again, [2], READY_MADE)

    assert (project / "results/precious").exists()
    assert sorted(path.name for path in project.iterdir()) == [
        "docker-compose.yml",
        "experiment",
        "results",
    ]
    settings = tomllib.loads((project / "experiment/experiment.toml").read_text())
    result = colme.simulate(data=project / "experiment" / settings["data"])
    assert list(result.estimates["local_mean"]) == [2, 15]


@pytest.mark.parametrize("name", ["docker-compose.yml", "image"])
def test_files_that_colme_did_not_write_are_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(colme.InputError, match="did not write"):
        write_project(tmp_path, Experiment(overwrite=True), [1], READY_MADE)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        ({"plugin": "json"}, {}, "will not have this module"),
        ({"data": "."}, {}, "inside --data"),
        ({}, {"image": "a", "base_image": "b"}, "--base-image is for building"),
        ({}, {"wheels": "nowhere"}, "holds no wheels"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, monkeypatch, experiment, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(colme.InputError, match=message):
        write_project(Path("out"), Experiment(**experiment), [1], ComposeOptions(**options))
    assert list(tmp_path.glob("out/*")) == []


def test_a_fault_that_needs_a_restart_is_refused():
    crash = {"kind": "crash", "nodes": [0], "rounds": 5, "restart_after": 1}
    with pytest.raises(colme.InputError, match="restart_after"):
        place_agents(prepare(Experiment(agents=3, faults=[crash])).settings)


def test_every_folder_of_the_host_is_labelled_for_selinux(tmp_path):
    plugin = str(ROOT / "examples/own_algorithm.py")
    write_project(tmp_path, Experiment(plugin=plugin), [1, 2], READY_MADE)
    services = [*services_in(tmp_path).values(), *services_in(ROOT).values()]
    bound = [v for service in services for v in service.get("volumes", ()) if v.startswith(".")]
    assert len(bound) == 18
    assert all("z" in volume.split(":")[2].split(",") for volume in bound)


@pytest.mark.parametrize(("privacy", "extras"), [(None, ""), (1, "privacy")])
def test_the_image_has_opendp_only_where_it_is_needed(tmp_path, privacy, extras):
    experiment = Experiment(live=True, privacy=privacy, valid="0:1")
    write_project(tmp_path, experiment, [1], ComposeOptions())
    assert services_in(tmp_path)["coordinator"]["build"]["args"]["EXTRAS"] == extras


def test_tls_can_be_turned_off(tmp_path):
    write_project(tmp_path, Experiment(), [1], ComposeOptions(image="a", no_tls=True))
    variables = services_in(tmp_path)["agent"]["environment"]
    assert variables["COLME_COORDINATOR"] == "http://coordinator:7400"
    assert not any("TLS" in name for name in variables)
    assert variables["COLME_INSECURE"] == "true"


def test_the_users_certificate_goes_to_the_coordinator_and_their_token_nowhere(tmp_path):
    with Credentials.of(issue()).in_use() as (mine, folder):
        write_project(tmp_path, Experiment(), [1], READY_MADE, mine)
        assert (tmp_path / "own-tls/key.pem").read_text() == (folder / "key.pem").read_text()
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "own-tls").iterdir()}
    assert modes == dict.fromkeys(["ca.pem", "cert.pem", "key.pem"], 0o600)
    assert "./own-tls:/tls:ro,z" in services_in(tmp_path)["coordinator"]["volumes"]


@pytest.mark.parametrize(
    ("container", "name"),
    [
        (b"lab-agent-12", "agent-12"),
        (b"my-agent-1_agent-larger_3", "agent-larger-3"),
        (b"lab-agent-run-0123456789ab", None),
    ],
)
def test_a_node_is_named_after_its_service_and_number(container, name):
    question = b"\x012\x010\x0218\x03172\x07in-addr\x04arpa\0\0\x0c\0\x01"
    # A network's name of 49 letters puts the digit 1 right after the container's.
    target = bytes([len(container)]) + container + b"1" + b"n" * 49 + b"\0"
    record = b"\xc0\x0c\0\x0c\0\x01\0\0\x02\x58\0" + bytes([len(target)]) + target
    assert name_in(b"\0\x01\x81\x80\0\x01\0\x01\0\0\0\0" + question + record) == name


def test_a_container_keeps_its_node_or_takes_over_one_of_its_service_that_nobody_runs(tmp_path):
    for name in ("agent-1", "agent-2", "agent-larger-1"):
        (tmp_path / f"{name}.owner").write_text(name)
    claimed = [claim_node(tmp_path, f"agent-{number}", patience=0) for number in (2, 3, 4)]
    assert claimed == ["agent-2", "agent-1", "agent-4"]
