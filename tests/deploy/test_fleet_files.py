"""A fleet file, and what each launcher makes of it before any process starts."""

import os
import tomllib

import pytest
import yaml

from colme.cli.main import colme as root
from colme.deploy.container_setup import set_up
from colme.deploy.nodes import describe
from colme.net.invitation import read_invitation
from colme.protocol.errors import InputError

FLEET = """
time_column = "when"

[[nodes]]
name = "hall"
input = "mqtt://ada@broker/hall/{agent}"
invited = true

[[nodes]]
name = "boiler"
agents = 2
input = "logs/$boiler.csv"
time_column = "at"
port = 7411
"""
NODE = '[[nodes]]\nname = "a"\n'
COMPOSE, SYSTEMD = "deploy compose fleet.toml --image=x", "deploy systemd units fleet.toml"
SSH, RUN = "deploy ssh hosts.toml fleet.toml", "run fleet.toml --listen=0"


def two(line):
    return "".join(f'[[nodes]]\nname = "{name}"\n{line}\n' for name in "ab")


@pytest.fixture
def command(cli, save, monkeypatch):
    save('hosts = ["127.0.0.1:1", "127.0.0.1:2"]', "hosts.toml")
    monkeypatch.setattr("colme.cli.options.configure_logging", lambda *_: None)

    def command(words, fleet):
        save(fleet, "fleet.toml")
        root.main(words.split(), standalone_mode=False)

    return command


def test_nodes_make_a_live_run_and_share_what_the_top_of_the_file_says(save, tmp_path):
    experiment, (hall, boiler), _ = describe(save(FLEET, "fleet.toml"), {"interval": 2})
    assert experiment.model_dump(exclude_unset=True) == {"live": True, "interval": 2}
    assert (hall.is_gateway, hall.time_column) == (True, "when")
    assert (boiler.is_gateway, boiler.time_column) == (False, "at")
    assert boiler.input == str(tmp_path / "logs/$boiler.csv")


def test_only_the_same_fleet_finds_the_same_state(save):
    def out(file=None, level=0.95, **streams):
        return describe(file, {"live": True, "level": level}, streams).lasting().experiment.out

    assert out(input="a.csv") == out(input="a.csv", output="-", level=0.9)
    assert out(save(NODE, "one.toml")) == out(save(FLEET, "one.toml"))
    files = [out(save(NODE, name)) for name in ("one.toml", "two.toml")]
    assert len({out(), out(input="a.csv"), out(input="b.csv"), *files}) == 5


@pytest.mark.parametrize(
    ("words", "fleet", "message"),
    [
        (RUN, NODE * 2, "nodes a and a have one name"),
        (RUN, two("port = 7411"), "nodes a and b both have port 7411"),
        (RUN, two("input = 'mqtt://127.0.0.1:1/{agent}'"), "would count twice"),
        (RUN, two("input = '-'"), "cannot both read standard input"),
        (RUN, "[nodes.a]", r"Start each node with \[\[nodes"),
        (RUN, "input = '-'\n" + NODE, "Move input under"),
        (RUN, NODE + "inptu = 'x'", r"line 3: .*Did you mean input"),
        (RUN, NODE + "interval = 3", "Move interval above"),
        (RUN, NODE.replace('"a"', '"../a"'), "must be like boiler-7"),
        (RUN, NODE + "agents = 2\ngateway = true", "drop agents"),
        (RUN, "live = false\n" + NODE, "drop live = false"),
        (RUN, NODE + "input = 'nowhere/x'", "node a: .*name a readable file"),
        (f"{RUN} --nodes=2", NODE, "drop --nodes"),
        (f"{RUN} --input=-", NODE, "set it there"),
        (f"{RUN} --input=-", "", "--input needs --live"),
        (COMPOSE, NODE + "input = 'mqtt://ada:secret@broker/x'", "others can read a password"),
        (COMPOSE, NODE + "input = 'mqtt://localhost/x'", "host.docker.internal"),
        (COMPOSE, NODE + "input = '-'", "only colme run"),
        (COMPOSE, NODE + "output = 'x.jsonl'", "writes only its state"),
        (COMPOSE, NODE + "mqtt_ca = 'absent.pem'", "absent.pem: No such file"),
        (SYSTEMD, NODE + "host = 'lab1'", "pass --advertise"),
        (SYSTEMD, "live = true", r"no \[\[nodes"),
        (SSH, NODE, "set its host to one of"),
        ("deploy slurm fleet.toml --dry-run", NODE, "deploy ssh or systemd"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    command, tmp_path, words, fleet, message
):
    with pytest.raises(InputError, match=message):
        command(words, fleet)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fleet.toml", "hosts.toml"]


def holders(secret, folder):
    """Each is closed to the group and to others."""
    found = [p for p in folder.rglob("*") if p.is_file() and secret in p.read_bytes()]
    assert not any((path.stat().st_mode | path.parent.stat().st_mode) & 0o077 for path in found)
    return sorted(str(path.relative_to(folder)) for path in found)


def test_under_compose_each_member_gets_only_its_own_secrets(command, tmp_path, monkeypatch):
    monkeypatch.setenv("COLME_MQTT_PASSWORD", "correct horse")
    command(f"{COMPOSE} --out=project", FLEET)
    monkeypatch.delenv("COLME_MQTT_PASSWORD")
    assert holders(b"correct horse", tmp_path / "project") == ["fleet/mqtt_password_file-hall"]
    services = yaml.safe_load((tmp_path / "project/docker-compose.yml").read_text())["services"]
    assert services["node-hall"]["volumes"] == ["node-hall:/var/lib/colme"]
    assert services["node-boiler"]["volumes"][1]["source"] == str(tmp_path / "logs")
    assert services["node-boiler"]["ports"] == ["127.0.0.1:7411:7400"]

    volumes = tmp_path / "volumes"
    for name in ("hall", "boiler"):
        (volumes / name).mkdir(parents=True)
    set_up(tmp_path / "project/fleet/fleet.toml", volumes, os.getuid())
    first = {path: path.read_bytes() for path in volumes.glob("*/kit/*")}
    for name in ("token", "key.pem"):
        secret = first[volumes / "coordinator/kit" / name].strip()
        assert holders(secret, volumes) == [f"boiler/kit/{name}", f"coordinator/kit/{name}"]
    assert holders(b"correct horse", volumes) == ["hall/kit/mqtt_password_file"]
    assert read_invitation(first[volumes / "hall/kit/token"].decode().strip())[0] == "hall"
    node = tomllib.loads(first[volumes / "boiler/kit/node.toml"].decode())
    assert node["input"] == "/input/$boiler.csv"

    set_up(tmp_path / "project/fleet/fleet.toml", volumes, os.getuid())
    assert first == {path: path.read_bytes() for path in volumes.glob("*/kit/*")}


def test_a_node_that_is_added_to_units_trusts_the_same_authority(command, tmp_path):
    command(SYSTEMD, NODE)
    before = {p: p.read_bytes() for p in tmp_path.glob("units/colme-node@a.service.d/kit/*")}
    command(SYSTEMD, NODE + '[[nodes]]\nname = "b"\ninvited = true')
    assert before == {path: path.read_bytes() for path in before}
    first, added = (tmp_path / f"units/colme-node@{name}.service.d/kit" for name in "ab")
    assert (added / "ca.pem").read_text() == (first / "ca.pem").read_text()
    for name in ("token", "key.pem"):
        assert len(holders((first / name).read_bytes(), tmp_path)) == 2
