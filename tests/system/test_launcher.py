import json
import signal
import socket
import urllib.request

import psutil
import pytest

import colme
from support.live import free_port
from support.machines import eventually

ENDLESS = ("--agents", 3, "--rounds", 10**6, "--interval", 0.01, "--out", "out")


def status_at(url):
    with urllib.request.urlopen(f"{url}/api/status", timeout=60) as response:
        return json.load(response)


def under_way(command):
    """The node processes of a run that has passed round 10."""
    url = command.wait_for(r"coordinator at (\S+);")[1]
    eventually(lambda: status_at(url)["round"] > 10, "round 10")
    (server,) = psutil.Process(command.process.pid).children()
    return server.children()


def survivors(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, processes))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_closed_terminal_keeps_the_results_so_far(colme_command, tmp_path, ending):
    # Under nohup, the command would inherit the wish to ignore it.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    run = colme_command("run", *ENDLESS)
    signal.signal(signal.SIGHUP, inherited)
    nodes = under_way(run)
    listening = [
        connection.laddr.ip
        for process in (psutil.Process(run.process.pid), *nodes)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening == ["127.0.0.1"] * 4
    run.process.send_signal(ending)
    assert "Run stopped" in run.finish()
    assert survivors(nodes) == []
    result = colme.Result.load(tmp_path / "out")
    assert result.status == "stopped"
    assert result.estimates["samples"].min() > 10
    assert result.metrics["agents"][:10].tolist() == [3] * 10


def test_no_node_outlives_a_killed_launcher(colme_command):
    run = colme_command("run", *ENDLESS)
    nodes = under_way(run)
    assert len(nodes) == 3
    server = nodes[0].parent()
    nodes[0].suspend()
    server.suspend()
    run.process.kill()
    eventually(lambda: not survivors([server, *nodes]), "the nodes' end")


def test_a_killed_fork_server_takes_the_nodes_along_and_ends_the_run(colme_command):
    run = colme_command("run", *ENDLESS, "--no-report")
    nodes = under_way(run)
    nodes[0].parent().kill()
    assert "the fork server ended with status -9" in run.finish(1)
    assert survivors(nodes) == []


@pytest.mark.system
def test_a_dead_node_degrades_the_run(colme_command, tmp_path):
    settings = "--agents 3 --rounds 400 --interval 0.01 --peer-timeout 2 --no-report --out out"
    run = colme_command("run", *settings.split())
    victim = next(node for node in under_way(run) if "--name=node-1" in node.cmdline())
    victim.kill()
    assert "node-1" in run.finish(3)
    result = colme.Result.load(tmp_path / "out")
    assert (result.status, result.summary["missing_nodes"]) == ("degraded", ["node-1"])
    assert result.estimates["samples"][[0, 2]].tolist() == [400, 400]


@pytest.mark.system
def test_nodes_and_coordinator_start_in_any_order(colme_command, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    early = colme_command("node", "--name", "early", COLME_COORDINATOR=address, COLME_AGENTS=3)
    early.wait_for("waiting for the coordinator")
    coordinator = colme_command(
        "coordinator", "--listen", address, "--agents", 4, "--rounds", 30, "--out", "out"
    )
    coordinator.wait_for(r"waiting for 1 of 4 agents \(connected: early\)")
    assert "--agents 1" in colme_command("node", "--coordinator", address, "--agents", 2).finish(2)
    late = colme_command("node", "--coordinator", f"http://{address}")
    for command in (coordinator, early, late):
        command.finish()
    estimates = colme.Result.load(tmp_path / "out").estimates["estimate"]
    assert estimates.tolist() == colme.simulate(agents=4, rounds=30).estimates["estimate"].tolist()
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize("command", ["coordinator", "node"])
def test_a_port_in_use_is_a_clear_error(colme_command, command):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        said = colme_command(command, "--listen", f"127.0.0.1:{port}").finish(2)
    assert f"port {port} is already in use" in said
