"""The Helm chart on a real API server, with its Pods' containers run by Docker."""

import asyncio
import contextlib
import json
import shutil
from importlib import metadata

import pytest
import yaml

from colme.results.result import Result
from colme.testing.containers import docker, pause_container
from support import conformance
from support.broker import PASSWORD, USER, Broker
from support.kubernetes import CHART, PROGRAMS, ControlPlane, helm, until
from support.live import free_port
from support.pods import Namespace

pytestmark = [
    pytest.mark.containers,
    pytest.mark.timeout(1500),
    pytest.mark.xdist_group("compose"),
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {', '.join(PROGRAMS)}"),
]

PLUGIN = """
from colme.estimate.paper.c_colme import CColme
from colme.estimate.registry import register_algorithm

@register_algorithm("mine")
class Mine(CColme):
    pass
"""
COORDINATOR = "demo-coordinator-0"
OVER = "The experiment is over"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with contextlib.closing(ControlPlane(tmp_path_factory.mktemp("plane"))) as plane:
        plane.start()
        yield plane


@pytest.fixture
def namespace(colme_image, plane, tmp_path):
    with contextlib.closing(Namespace(plane, tmp_path)) as namespace:
        yield namespace


def test_an_experiment_outlasts_its_coordinators_pod_and_keeps_its_results(
    namespace, colme_image, tmp_path
):
    files = {name: (conformance.FOLDER / name).read_text() for name in ("samples.csv", "graph.csv")}
    settings = {"data": "samples.csv", "graph": "graph.csv", "plugin": "mine.py"}
    settings |= {"algorithm": "mine", "sigma": 1, "rounds": 120, "interval": 0.05}
    values = {
        "image": colme_image,
        "files": files | {"mine.py": PLUGIN},
        "settings": settings | {"peer-timeout": 120},
        "nodes": [{"name": "node", "replicas": 2, "agents": 6}],
    }
    notes = namespace.install("demo", values)
    credentials = namespace.secret("demo-credentials")

    def has_begun():
        with contextlib.suppress(OSError):
            return json.loads(namespace.ask(COORDINATOR, "/api/status", credentials)[1])["round"]

    namespace.until(lambda: len(namespace.running) == 3 and namespace.resolves(COORDINATOR))
    node = namespace.running[max(namespace.running)]
    until(has_begun)
    pause_container(node.container)  # The run cannot end meanwhile.
    namespace.replace(COORDINATOR)
    docker("unpause", node.container)
    assert docker("exec", node.container, "ls", "/etc/colme") == "mine.py"
    namespace.until(lambda: all(OVER in namespace.logs(pod) for pod in namespace.running))
    assert "carrying on with the run" in namespace.logs(COORDINATOR)
    assert all(map(namespace.passes_probes, namespace.running))

    namespace.replace(COORDINATOR)
    assert namespace.logs(COORDINATOR).startswith(OVER)
    folder = notes.partition(f"cp {COORDINATOR}:")[2].split()[0]
    container = namespace.running[COORDINATOR].container
    docker("cp", f"{container}:/var/lib/colme/{folder}", str(tmp_path / "results"))
    conformance.assert_conforms(Result.load(tmp_path / "results"), "c-colme", 120)
    assert (tmp_path / "results/report.html").exists()


def test_a_live_fleet_loses_no_reading_to_a_replaced_pod_or_an_upgrade(
    namespace, colme_image, tmp_path
):
    port = free_port()
    broker = Broker(tmp_path, f"listener {port} {namespace.host_address}\n")
    url = f"mqtt://{USER}@{namespace.host_address}:{port}"
    login = {"metadata": {"name": "broker"}, "stringData": {"password": PASSWORD}}
    namespace.api("POST", "secrets", login)
    hall = {"name": "hall", "secret": "broker", "mqtt-password-file": "password"}
    hall |= {"input": url + "/plant/{agent}/{metric}", "output": [url + "/levels/{agent}/{metric}"]}
    values = {
        "image": colme_image,
        "settings": {"live": True, "interval": 0.2, "valid": "0:100"},
        "nodes": [hall, {"name": "yard", "replicas": 1}],
    }

    def publish(*readings):
        asyncio.run(broker.publish("plant/boiler/temp", *readings))

    def boiler_has(samples, mean):
        told = json.loads(asyncio.run(broker.retained()).get("levels/boiler/temp", "{}"))
        expected = {"received": samples, "local_mean": pytest.approx(mean), "live_links": 1}
        return {key: told.get(key) for key in expected} == expected

    def nodes():
        status = json.loads(namespace.ask(COORDINATOR, "/api/status", credentials)[1])
        return {n["name"]: n["address"] for n in status["nodes"] if n["state"] == "alive"}

    def has_heard_of_yard():
        answer = namespace.ask("demo-hall-0", "/estimate?agent=boiler&metric=temp", credentials)
        return (json.loads(answer[1])["own_share"] or 1) < 1

    asyncio.run(broker.start())
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(broker.stop)
        namespace.install("demo", values)
        namespace.until(namespace.has_settled)
        credentials = namespace.secret("demo-credentials")
        pump = "/samples?agent=pump&metric=temp"
        assert namespace.ask("demo-yard-0", pump, credentials | {"token": "no"}, [9])[0] == 401
        assert namespace.ask("demo-yard-0", pump, credentials, [20, 21, 22, 23] * 5)[0] == 200
        namespace.until(lambda: "subscribed" in namespace.logs("demo-hall-0"))
        publish(20, 21, 22)
        namespace.until(lambda: boiler_has(3, 21))

        namespace.api("DELETE", "pods/demo-hall-0")
        namespace.until(lambda: namespace.endings)
        publish(23, 24)
        namespace.until(lambda: boiler_has(5, 22))
        namespace.until(has_heard_of_yard)

        del values["settings"]["valid"]
        namespace.install("demo", values)
        namespace.until(namespace.has_settled)
        assert namespace.secret("demo-credentials") == credentials
        assert namespace.endings == [("demo-hall-0", 0), (COORDINATOR, 0)]
        domain = f"demo-nodes.{namespace.name}.svc:7400"
        expected = {"hall": f"demo-hall-0.{domain}", "yard-0": f"demo-yard-0.{domain}"}
        namespace.until(lambda: nodes() == expected)
        assert "--valid from" in namespace.logs(COORDINATOR)
        publish(19, 17)
        namespace.until(lambda: boiler_has(7, 146 / 7))
        assert "2 series" in namespace.execute(COORDINATOR, "colme", "status")
        assert {namespace.execute(pod, "id", "-u") for pod in namespace.running} == {"10001"}


def render(folder, values):
    return helm(folder, "template", "demo", CHART, "--kube-version=1.28.0", values=values)


def objects(folder, values):
    made = filter(None, yaml.safe_load_all(render(folder, values).stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in made}


def live(**node):
    return {"settings": {"live": True}, "nodes": [{"name": "hall", **node}]}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 3}, "replicas"),
        ({"settings": {"algoritm": "local"}}, "algoritm"),
        ({"settings": {"live": "false"}}, "live"),
        ({"settings": {"agents": 20}}, "the nodes host 16"),
        ({"settings": {"data": "rows.csv"}}, r"--set-file 'files.rows\.csv=rows.csv'"),
        ({"settings": {"faults": [{"kind": "crash"}]}}, "delete a Pod instead"),
        ({"nodes": [{"name": "hall", "gateway": True}]}, "set settings.live to true"),
        ({"nodes": [{"name": "a"}, {"name": "a"}]}, "the name a is taken"),
        (live(name="h" * 48), "over 52 characters"),
        (live(insecure=True), "insecure"),
        (live(input="mqtt://me:password@broker/plant"), "input"),
        (live(output=["mqqt://broker/levels"]), "output"),
        (live(input="mqtt://broker/plant", replicas=2), "would all read one input"),
        (live(**{"mqtt-ca": "ca.pem"}), "name that Secret"),
    ],
)
def test_a_slip_is_refused_with_its_cause(tmp_path, values, cause):
    done = render(tmp_path, values)
    assert done.returncode != 0
    assert cause in done.stderr


def test_other_settings_are_another_experiment_and_other_resources_are_not(tmp_path):
    first = objects(tmp_path, {}).keys()
    assert objects(tmp_path, {"resources": {"limits": {"cpu": 1}}}).keys() == first
    ((kind, _),) = objects(tmp_path, {"settings": {"seed": 1}}).keys() - first
    assert kind == "StatefulSet"


def test_with_the_users_own_secret_the_chart_renders_the_same_each_time(tmp_path):
    values = {"credentials": {"secret": "mine"}}
    made = objects(tmp_path, values)
    assert made == objects(tmp_path, values)
    volumes = made["StatefulSet", "demo-coordinator"]["spec"]["template"]["spec"]["volumes"]
    assert [v["secret"]["secretName"] for v in volumes if "secret" in v] == ["mine"]


def test_the_chart_has_colmes_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == metadata.version("colme")
