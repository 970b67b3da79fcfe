"""`colme deploy ssh`, against OpenSSH's sshd in containers with no pip and no internet."""

import json
import re
import shlex
import signal
import sys
import zipfile
from pathlib import Path

import pytest
import tomli_w

import colme
from support import conformance, images, ssh_lab
from support.clusters import assert_same_as_simulated
from support.machines import USER, Site, eventually, run

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900), pytest.mark.xdist_group("lab")]

# All but two tests share one installation here, which is much quicker.
KEPT = "/var/tmp/kept colme"
ENDLESS = ("--agents=3", "--rounds=1000000", "--interval=0.05", "--keep-install")
UNDER_WAY = r"round [1-9]\d*/"

PLUGIN = """
import os
from colme.estimate.paper.local import Local
from colme.estimate.registry import register_algorithm
import colme
print("colme comes from", os.path.dirname(colme.__file__), flush=True)
register_algorithm("hermit")(type("Hermit", (Local,), {}))
"""


@pytest.fixture(scope="module")
def lab(machine_image):
    with Site() as site:
        yield ssh_lab.build(site, machine_image)


@pytest.fixture
def deploy(lab, commands, tmp_path):
    """Starts the command. Afterwards, no host may have a process or a file of the run."""

    def traces(machine):
        files = {
            path for path in machine.files() if not re.fullmatch(rf"{KEPT}(/colme-\d.*)?", path)
        }
        return files | set(machine.python_processes())

    def deploy(*flags, hosts=ssh_lab.HOSTS, directory=KEPT, **variables):
        listed = {"hosts": list(hosts)} | ({"directory": directory} if directory else {})
        (tmp_path / "hosts.toml").write_text(tomli_w.dumps(listed))
        words = ("deploy", "ssh", "hosts.toml", "--out=out", "--no-report", *flags)
        variables |= lab.environment | {"TMPDIR": tmp_path}
        return commands.start(sys.executable, "-m", "colme", *words, **variables)

    before = [traces(machine) for machine in lab.hosts.values()]
    yield deploy
    for machine, earlier in zip(lab.hosts.values(), before, strict=True):
        eventually(lambda: traces(machine) == earlier, "the hosts to be clean", 30)  # noqa: B023


def test_an_experiment_on_three_hosts_behind_a_jump_host(deploy, lab, tmp_path):
    settings = json.loads(json.dumps(conformance.settings_for("b-colme", 120), default=str))
    (tmp_path / "experiment.toml").write_text(tomli_w.dumps(settings | {"nodes": 3}))
    output = deploy("experiment.toml", directory=None).finish()
    conformance.assert_conforms(colme.Result.load(tmp_path / "out"), "b-colme", 120)
    assert "coordinator at https://127.0.0.1" in output
    assert "round 120/120" in output
    assert "Warning" not in output
    logs = sorted((tmp_path / "out" / "logs").glob("node-*"))
    assert [log.name for log in logs] == ["node-0@lab1.log", "node-1@lab2.log", "node-2@lab3.log"]
    assert all(log.read_text() for log in logs)
    assert lab.hosts["lab1"].shell(f"ls -A /home/{USER}").stdout.count(".cache") == 0
    assert not list(tmp_path.glob("colme-*"))


def test_a_wheel_installs_itself_and_a_plugin(deploy, tmp_path):
    (wheel,) = images.wheelhouse().glob("colme-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    with (tmp_path / "site" / "colme" / "cli" / "node.py").open("a") as file:
        file.write("print('this very version', flush=True)\n")
    (tmp_path / "my plugin.py").write_text(PLUGIN)
    flags = ("--plugin=my plugin.py", "--algorithm=hermit", "--agents=1", "--rounds=5")
    deploy(*flags, hosts=["lab1"], directory="~/a/b", PYTHONPATH=tmp_path / "site").finish()
    log = (tmp_path / "out" / "logs" / "node-0@lab1.log").read_text()
    assert "this very version" in log
    assert f"colme comes from /home/{USER}/a/b/" in log


def test_every_unfit_host_is_named_before_anything_is_installed(deploy, lab, tmp_path):
    lab.hosts["lab2"].write("/opt/old", "#!/bin/sh\necho; echo '@colme 3 8 /opt/old'\n")
    lab.hosts["lab2"].shell("chmod +x /opt/old")
    hosts = [
        "lab1",
        "lab9",
        "bob@lab1",
        "lab1:23",
        f"{lab.hosts['lab1'].container}",
        {"host": "lab2", "python": "/opt/old"},
        {"host": "lab2:22", "python": "/opt/none"},
        {"host": "lab3", "directory": "/etc/colme"},
    ]
    with (lab.home / ".ssh" / "config").open("a") as config:
        config.write("Host colme-lab-*\nProxyJump gate\n")
    output = deploy(hosts=hosts).finish(1)
    for line in (
        "7 of 8 hosts cannot be used",
        "lab9: its jump host cannot reach it",
        "bob@lab1: permission denied",
        "lab1:23: its jump host cannot reach it: Connection refused",
        "-lab1: its host key is not in known_hosts",
        "lab2: /opt/old is Python 3.8, and colme needs 3.11",
        "lab2:22: /opt/none was not found",
        "Permission denied: '/etc/colme'",
    ):
        assert line in output
    assert "install" not in output.partition("error")[0]


def test_an_address_that_peers_cannot_reach(deploy):
    hosts = ["lab1", {"host": "lab2", "address": "lab3", "peer_port": 7401}]
    output = deploy("--check", hosts=hosts).finish(1)
    assert "lab2: lab1 cannot reach it at lab3 port 7401: Connection refused" in output


def test_ctrl_c_keeps_the_results_and_no_secret_shows(deploy, lab, commands, tmp_path):
    command = deploy(*ENDLESS)
    hint = shlex.split(command.wait_for(r"colme (status .*)\n")[1])
    command.wait_for(UNDER_WAY)
    token = Path(re.search(r"--token-file=(\S+)", " ".join(hint))[1]).read_text().strip()
    status = json.loads(commands.start(sys.executable, "-m", "colme", *hint, "--json").finish())
    assert [node["state"] for node in status["nodes"]] == ["alive"] * 3

    host, port = status["nodes"][0]["address"].split(":")
    ask = f"import ssl; print(ssl.get_server_certificate(('{host}', {port})))"
    assert "BEGIN CERTIFICATE" in lab.hosts["lab2"].shell(f'python3 -c "{ask}"').stdout
    for machine in lab.hosts.values():
        assert len(machine.python_processes()) == 2
        visible = machine.shell("ps -ww -e e", user=USER).stdout
        assert "colme node" in visible
        assert token not in visible
        assert machine.shell(f"find '{KEPT}'/colme-run-* -maxdepth 1 -perm /077").stdout == ""

    command.process.send_signal(signal.SIGINT)
    output = command.finish()
    result = colme.Result.load(tmp_path / "out")
    assert result.status == "stopped"
    assert min(result.estimates["samples"]) > 0
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(token.encode() in content for content in [*written, output.encode()])


def test_hosts_clean_up_after_a_launcher_that_is_killed(deploy):
    command = deploy(*ENDLESS)
    command.wait_for(UNDER_WAY)
    assert command.output.count("already has this version") in (0, 3)
    command.process.kill()


def test_ctrl_c_while_installing(deploy):
    command = deploy(directory=None)
    command.wait_for("packing colme")
    command.process.send_signal(signal.SIGINT)
    assert "stopped before the run began" in command.finish(1)


def test_a_lost_host_is_named_and_leaves_its_log(deploy, lab, tmp_path):
    flags = ("--agents=3", "--rounds=300", "--interval=0.03", "--peer-timeout=3", "--keep-install")
    command = deploy(*flags)
    command.wait_for("round ")
    session = lab.hosts["lab2"].shell(f"ps -u {USER} -o pid=,comm= | grep sshd").stdout.split()[0]
    lab.hosts["lab2"].shell(f"kill -KILL {session}")
    assert re.search("node node-1@lab2 ended: .*lab2: contact was lost", command.finish(3))
    assert colme.Result.load(tmp_path / "out").summary["missing_nodes"] == ["node-1@lab2"]
    assert "contact was lost" in (tmp_path / "out" / "logs" / "node-1@lab2.log").read_text()
    assert (
        "contact was lost"
        in colme.Result.load(tmp_path / "out").summary["losses"]["node-1@lab2"]["cause"]
    )


def test_hosts_that_forward_no_ports_dial_the_coordinator(deploy, lab, request, tmp_path):
    keys, host = f"/home/{USER}/.ssh/authorized_keys", lab.hosts["lab3"]
    host.shell(f"sed -i 's/^/no-port-forwarding /' {keys}")
    request.addfinalizer(lambda: host.shell(f"sed -i 's/^no-port-forwarding //' {keys}"))
    assert "lab3: its sshd does not forward ports; pass --advertise" in deploy().finish(1)

    template = "{{range .IPAM.Config}}{{.Gateway}}{{end}}"
    here = run("docker", "network", "inspect", "--format", template, lab.network).stdout.strip()
    hosts = [{"host": "lab1", "address": "lab1", "nodes": 2, "peer_port": 7401}, "lab3"]
    settings = {"algorithm": "c-colme", "agents": 100, "rounds": 50, "seed": 4}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    direct = (f"--listen={here}", f"--advertise={here}", "--nodes=3", "--keep-install")
    deploy(*flags, *direct, hosts=hosts).finish()
    assert_same_as_simulated(colme.Result.load(tmp_path / "out"), **settings)


def test_a_planned_crash_is_undone_on_the_host(deploy, tmp_path):
    crash = {"kind": "crash", "nodes": [0], "rounds": [20, 20], "restart_after": 0}
    experiment = {"agents": 2, "rounds": 60, "grace": 300, "faults": [crash]}
    (tmp_path / "experiment.toml").write_text(tomli_w.dumps(experiment))
    output = deploy("experiment.toml", "--keep-install", hosts=["lab3", "lab1"]).finish()
    assert "node node-0@lab3 crashed as planned" in output
    assert list(colme.Result.load(tmp_path / "out").estimates["samples"]) == [60, 60]
