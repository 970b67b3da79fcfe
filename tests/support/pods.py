"""The Pods of one namespace, run as they state with Docker, in place of a kubelet.

Names resolve by a hosts file made from the controller's EndpointSlices, and a claim is a folder.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import secrets
import socket
import ssl
import subprocess
from dataclasses import dataclass

from colme.testing.containers import docker, run
from support.kubernetes import CHART, helm, until

STRICTEST = {"pod-security.kubernetes.io/enforce": "restricted"}


@dataclass
class Running:
    pod: dict
    container: str
    address: str
    is_ready: bool = False


class Namespace:
    def __init__(self, plane, folder):
        self.name = f"colme-test-{secrets.token_hex(4)}"
        self.running = {}
        """By the Pod's name."""
        self.endings = []
        """The name and the exit status of each Pod that was deleted."""
        self._plane, self._folder = plane, folder
        self._hosts, self._resolver = folder / "hosts", folder / "resolv.conf"
        for path, text in ((self._hosts, ""), (self._resolver, "nameserver 127.0.0.1\n")):
            path.write_text(text)
            path.chmod(0o644)
        metadata = {"name": self.name, "labels": STRICTEST}
        plane.call("POST", "/api/v1/namespaces", {"metadata": metadata})
        plane.call("POST", "/api/v1/nodes", {"metadata": {"name": self.name}})
        docker("network", "create", "--internal", self.name)
        network = json.loads(docker("network", "inspect", self.name))[0]
        self.host_address = network["IPAM"]["Config"][0]["Gateway"]

    def close(self):
        for container in docker("ps", "--all", "--quiet", f"--filter=label={self.name}").split():
            printed = run("docker", "logs", "--tail=40", container)
            print(printed.stdout, printed.stderr)  # Shown if the test has failed.
            docker("rm", "--force", container)
        docker("network", "rm", self.name)

    def api(self, method, path, body=None):
        return self._plane.call(method, f"/api/v1/namespaces/{self.name}/{path}", body)

    def _list(self, group, kind):
        return self._plane.call("GET", f"/apis/{group}/v1/namespaces/{self.name}/{kind}")["items"]

    def secret(self, name):
        data = self.api("GET", f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def install(self, release, values):
        """Install or upgrade, and return the chart's notes."""
        words = ("upgrade", "--install", release, CHART, f"--namespace={self.name}")
        done = helm(self._plane.folder, *words, values=values)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def replace(self, pod):
        before = self.running[pod]
        self.api("DELETE", f"pods/{pod}")
        self.until(lambda: (now := self.running.get(pod, before)) is not before and now.is_ready)

    def resolves(self, pod):
        return f" {pod}." in self._hosts.read_text()

    def until(self, condition):
        return until(lambda: self._reconcile() or condition())

    def has_settled(self):
        """Whether every Pod is up to date and ready."""
        sets = self._list("apps", "statefulsets")
        return len(self.running) == sum(each["spec"]["replicas"] for each in sets) and all(
            each["status"].get("observedGeneration") == each["metadata"]["generation"]
            and each["status"].get("readyReplicas") == each["spec"]["replicas"]
            and each["status"].get("updatedReplicas") == each["spec"]["replicas"]
            for each in sets
        )

    def _reconcile(self):
        for pod in self.api("GET", "pods")["items"]:
            name = pod["metadata"]["name"]
            if "deletionTimestamp" in pod["metadata"]:
                self._stop(pod)
            elif name not in self.running:
                binding = {"metadata": {"name": name}, "target": {"name": self.name}}
                self.api("POST", f"pods/{name}/binding", binding)
                self._start(pod)
                self._report(name)
            elif not self.running[name].is_ready and self.passes_probes(name):
                self.running[name].is_ready = True
                self._report(name)
        ended = (f"--filter=label={self.name}", "--filter=status=exited", "--format={{.Names}}")
        assert not docker("ps", *ended), "a container has ended by itself"
        self._write_hosts()

    def _report(self, name):
        running = self.running[name]
        status = {
            "phase": "Running",
            "podIP": running.address,
            "podIPs": [{"ip": running.address}],
            "conditions": [{"type": "Ready", "status": str(running.is_ready)}],
        }
        self.api("PATCH", f"pods/{name}/status", {"status": status})

    def _write_hosts(self):
        lines = ["127.0.0.1 localhost"]
        for piece in self._list("discovery.k8s.io", "endpointslices"):
            service = f"{piece['metadata']['labels']['kubernetes.io/service-name']}.{self.name}.svc"
            for end in piece.get("endpoints") or ():
                if end["conditions"]["ready"]:
                    lines.append(f"{end['addresses'][0]} {service} {end['hostname']}.{service}")
        if (text := "\n".join(lines) + "\n") != self._hosts.read_text():
            self._hosts.write_text(text)

    def _start(self, pod):
        spec, name = pod["spec"], pod["metadata"]["name"]
        (container,) = spec["containers"]
        rights = spec["securityContext"] | container["securityContext"]
        # Only root can give a folder to a group that it is not in.
        group = rights["fsGroup"] if os.geteuid() == 0 else os.getgid()
        flags = [f"--user={rights['runAsUser']}:{rights['runAsGroup']}", f"--group-add={group}"]
        flags += [f"--cap-drop={capability}" for capability in rights["capabilities"]["drop"]]
        flags += ["--read-only"] * rights["readOnlyRootFilesystem"]
        flags += ["--security-opt=no-new-privileges"] * (not rights["allowPrivilegeEscalation"])
        flags += [f"--hostname={spec['hostname']}", f"--workdir={container['workingDir']}"]
        flags += [f"--network={self.name}", f"--label={self.name}", "--no-healthcheck"]
        flags += [f"--volume={self._hosts}:/etc/hosts:ro"]
        flags += [f"--volume={self._resolver}:/etc/resolv.conf:ro"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            folder = self._volume(pod, volumes[mount["name"]], group)
            flags += [f"--volume={folder}:{mount['mountPath']}" + ":ro" * ("readOnly" in mount)]
        variables = {}
        for variable in container["env"]:
            variables[variable["name"]] = (
                _field(pod, variable["valueFrom"]["fieldRef"]["fieldPath"])
                if "valueFrom" in variable
                else _expanded(variable.get("value", ""), variables)
            )
        flags += [f"--env={key}={value}" for key, value in variables.items()]
        program, *words = (
            _expanded(w, variables) for w in container["command"] + container["args"]
        )
        flags += [f"--entrypoint={program}", f"--name={self.name}-{name}", "--pull=never"]
        started = docker("run", "--detach", *flags, container["image"], *words)
        address = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        self.running[name] = Running(pod, started, docker("inspect", address, started))

    def _volume(self, pod, volume, group):
        owner, files, mode = pod["metadata"]["uid"], {}, None
        if claim := volume.get("persistentVolumeClaim"):
            owner = self.api("GET", f"persistentvolumeclaims/{claim['claimName']}")["metadata"][
                "uid"
            ]
        elif source := volume.get("secret"):
            files, mode = self.secret(source["secretName"]), source["defaultMode"]
        elif source := volume.get("configMap"):
            files = self.api("GET", f"configmaps/{source['name']}")["data"]
            mode = source["defaultMode"]
        else:
            assert "emptyDir" in volume
        folder = self._folder / f"{owner}-{volume['name']}"
        folder.mkdir(exist_ok=True)
        os.chown(folder, -1, group)
        folder.chmod(0o2770)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(mode)
        return folder

    def _stop(self, pod):
        name = pod["metadata"]["name"]
        if running := self.running.pop(name, None):
            docker(
                "stop", "-t", str(pod["spec"]["terminationGracePeriodSeconds"]), running.container
            )
            self.endings.append((name, int(docker("wait", running.container))))
            docker("rm", running.container)
        self.api("DELETE", f"pods/{name}?gracePeriodSeconds=0")

    def passes_probes(self, pod):
        running = self.running[pod]
        (container,) = running.pod["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}

        def passes(probe):
            if "exec" in probe:
                command = ["docker", "exec", running.container, *probe["exec"]["command"]]
                return subprocess.run(command, capture_output=True).returncode == 0
            asked = probe["httpGet"]
            assert asked["scheme"] == "HTTPS"
            tls = ssl.create_default_context()
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # As in a kubelet.
            with contextlib.suppress(OSError):
                line = _connect(running.address, ports[asked["port"]], tls, None)
                return 200 <= _exchange(line, "GET", asked["path"])[0] < 400

        others = (
            container[kind] for kind in ("startupProbe", "livenessProbe") if kind in container
        )
        return all(map(passes, (container["readinessProbe"], *others)))

    def ask(self, pod, path, credentials, body=None):
        """Over TLS that is checked against the Pod's name in its Service."""
        running = self.running[pod]
        spec = running.pod["spec"]
        name = f"{spec['subdomain']}.{self.name}.svc"
        name = name if pod.endswith("-coordinator-0") else f"{spec['hostname']}.{name}"
        tls = ssl.create_default_context(cadata=credentials["ca.pem"])
        headers = {"Authorization": f"Bearer {credentials['token']}"}
        line = _connect(running.address, 7400, tls, name)
        return _exchange(line, "POST" if body else "GET", path, body and json.dumps(body), headers)

    def execute(self, pod, *command):
        return docker("exec", self.running[pod].container, *command)

    def logs(self, pod):
        printed = run("docker", "logs", self.running[pod].container)
        return printed.stdout + printed.stderr


def _connect(address, port, tls, name):
    line = http.client.HTTPConnection(address, port)
    line.sock = tls.wrap_socket(socket.create_connection((address, port), 30), server_hostname=name)
    return line


def _exchange(line, *request):
    with contextlib.closing(line):
        line.request(*request)
        answer = line.getresponse()
        return answer.status, answer.read().decode()


def _field(pod, path):
    if label := re.fullmatch(r"metadata\.labels\['(.+)'\]", path):
        return pod["metadata"]["labels"][label[1]]
    part, key = path.split(".")
    return pod[part][key]


def _expanded(text, variables):
    """$(NAME) is a variable's value, if it has one, and $$ is a dollar sign."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)
