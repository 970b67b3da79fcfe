"""`docker compose --profile fleet up`, as in a clone."""

import contextlib
import csv
import json
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from colme.testing.containers import Container, ContainerCluster, docker
from support.images import ROOT
from support.machines import Site, eventually, run

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900), pytest.mark.xdist_group("compose")]

GATEWAYS = ("north", "loop", "west")
LASTING = (*GATEWAYS, "hub", "broker", "prometheus")
with (ROOT / "examples/data/riders.csv").open() as file:
    DAYS = list(csv.DictReader(file))
LEFT_OUT = runpy.run_path(ROOT / "examples/fleet/feeder.py")["LEFT_OUT"]
STATIONS = [name for name in list(DAYS[0])[1:] if name not in LEFT_OUT]


@pytest.fixture
def services(request, tmp_path):
    for name in ("docker-compose.yml", ".env"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("examples", "deploy/prometheus"):
        shutil.copytree(ROOT / name, tmp_path / name)
    with Site() as site, ThreadPoolExecutor(1) as beside:
        tools = beside.submit(site.image_like, (ROOT / "examples/fleet/Dockerfile").read_text())
        variables = {"COLME_IMAGE": request.getfixturevalue("colme_image")}
        variables |= {"COLME_TOOLS_IMAGE": tools.result(), "COLME_PROMETHEUS_PORT": "0"}
        with contextlib.closing(ContainerCluster(tmp_path, variables, timeout=300)) as project:
            project.compose("--profile", "fleet", "up", "--detach")
            mine = f"--filter=label=com.docker.compose.project={project.project}"
            listed = json.loads(docker("inspect", *docker("ps", "-aq", mine).split()))
            found = [Container(details, lambda: None) for details in listed]
            yield {container.name.removesuffix("-1"): container for container in found}
            print(project.compose("--profile", "fleet", "logs", "--tail=20"))
            project.compose("--profile", "fleet", "down", "--volumes", "--timeout", "0")


def published(broker):
    """What the broker retains, once it has every station."""
    words = ["mosquitto_sub", "-t", "colme/+/riders", "--retained-only", "-W", "1"]
    words += ["-C", str(len(STATIONS))]

    def all_lines():
        lines = run("docker", "exec", broker.id, *words, check=False).stdout.splitlines()
        return len(lines) == len(STATIONS) and lines

    lines = eventually(all_lines, "a message of each station")
    return {estimate["agent"]: estimate for estimate in map(json.loads, lines)}


def crash(member):
    """From inside, since the engine does not restart what `docker kill` ends."""
    script = 'kill -KILL "$(cut -d" " -f1 /proc/1/task/1/children)"'
    run("docker", "exec", member.id, "sh", "-c", script, check=False)

    def is_back():
        details = member.inspect()
        return details["RestartCount"] == 1 and not details["State"]["Restarting"]

    eventually(is_back, f"{member.name} to restart")


def test_the_fleet_loses_no_reading_to_crashes_and_the_alert_reaches_the_broker(services):
    broker, hub = services["broker"], services["hub"]
    assert set(services) == {*LASTING, "setup", "invite", "feeder"}

    def days():
        estimates = published(broker)
        return [estimates[station]["received"] for station in STATIONS]

    eventually(lambda: min(days()) >= 20, "the first weeks")
    crash(services["north"])
    crash(hub)
    assert max(days()) < len(DAYS), "the replay must outlast the crashes"

    secrets = {
        name: docker("exec", services[name].id, "cat", "kit/token") for name in ("hub", *GATEWAYS)
    }
    assert len(set(secrets.values())) == 4
    for name in LASTING:
        member = services[name]
        shown = member.logs() + json.dumps(member.inspect())
        assert not any(secret in shown for secret in secrets.values())
        assert docker("exec", member.id, "id", "-u") == "10001"
    assert docker("exec", hub.id, "find", "kit", "-perm", "/077") == ""

    assert docker("wait", services["feeder"].id) == "0"
    eventually(lambda: min(days()) >= len(DAYS), "the last day")
    assert days() == [len(DAYS)] * len(STATIONS)
    eventually(lambda: "shifted" in published(broker)["Belmont"]["flags"], "the alert", 300)
    assert [name for name, e in published(broker).items() if "shifted" in e["flags"]] == ["Belmont"]

    def seen_by_prometheus():
        url = "http://127.0.0.1:9090/api/v1/alerts"
        answer = json.loads(docker("exec", services["prometheus"].id, "curl", "--silent", url))
        labels = [alert["labels"] for alert in answer["data"]["alerts"]]
        return [each["agent"] for each in labels if each["alertname"] == "ColmeSeriesShifted"]

    assert eventually(seen_by_prometheus, "Prometheus's alert") == ["Belmont"]

    def states():
        status = json.loads(docker("exec", hub.id, "colme", "status", "--json"))
        return {node["name"]: node["state"] for node in status["nodes"]}

    eventually(lambda: states() == dict.fromkeys(GATEWAYS, "alive"), "the gateways to be alive")

    def health():
        return {services[name].inspect()["State"]["Health"]["Status"] for name in LASTING}

    eventually(lambda: health() == {"healthy"}, "the health checks")
