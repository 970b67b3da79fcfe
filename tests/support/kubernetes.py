"""A real Kubernetes API server, with its etcd and controllers, on loopback. It has no kubelet."""

import contextlib
import http.client
import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path
from time import monotonic, sleep

from colme.deploy.credentials import issue
from support.live import free_port

PROGRAMS = ("helm", "etcd", "kube-apiserver", "kube-controller-manager")
CHART = Path(__file__).resolve().parents[2] / "deploy/helm/colme"
CONTROLLERS = "statefulset,endpointslice,serviceaccount,garbagecollector"
PATIENCE_SECONDS = 180


def until(condition):
    """Return the first true value of `condition()`."""
    deadline = monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s")
        sleep(0.25)
    return value


def helm(folder, *words, values=None):
    """It knows no cluster but the one whose kubeconfig is in `folder`, and caches only there."""
    return subprocess.run(
        ["helm", *map(str, words), *["--values=-"] * (values is not None)],
        input=json.dumps(values),
        env={"PATH": os.environ["PATH"], "HOME": folder, "KUBECONFIG": folder / "kubeconfig"},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


class ControlPlane:
    def __init__(self, folder):
        self.folder, self._port, self._token = folder, free_port(), secrets.token_hex()
        self._processes = {}
        made = issue()
        self._tls = ssl.create_default_context(cadata=made.authority)
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": "ca.pem"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        files = {"ca.pem": made.authority, "cert.pem": made.certificate, "key.pem": made.key}
        files |= {"tokens.csv": f"{self._token},test,test\n", "kubeconfig": json.dumps(kubeconfig)}
        for name, text in files.items():
            (folder / name).touch(0o600)
            (folder / name).write_text(text)

    def start(self):
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--anonymous-auth=false",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        until(self._is_ready)
        self._start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def close(self):
        for process in self._processes.values():
            process.kill()
            process.wait()

    def _start(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            self._processes[program] = subprocess.Popen(
                [program, *flags], cwd=self.folder, stdout=log, stderr=log
            )

    def _is_ready(self):
        with contextlib.suppress(OSError):
            return self._request("GET", "/readyz")[0] == 200

    def _request(self, method, path, body=None):
        for program, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{program}.log").read_text()[-2000:]
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        line = http.client.HTTPSConnection("127.0.0.1", self._port, timeout=60, context=self._tls)
        with contextlib.closing(line):
            line.request(method, path, body and json.dumps(body), headers)
            answer = line.getresponse()
            return answer.status, answer.read()

    def call(self, method, path, body=None):
        """The object that the API server answers with, or None if there is no such object."""
        status, answer = self._request(method, path, body)
        assert status < 300 or status == 404, answer
        return None if status == 404 else json.loads(answer)
