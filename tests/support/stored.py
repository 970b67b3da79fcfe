"""The runs behind the samples in tests/formats/, and a way to start them in a folder."""

import json
import urllib.request

from support.commands import Commands
from support.live import free_port
from support.machines import eventually
from support.secured import COLME

ROUNDS = 120
STREAMS = {
    name: [centre + (step * stride % 7 - 3) / 4 for step in range(ROUNDS)]
    for name, centre, stride in (("a", 0, 1), ("b", 0, 2), ("c", 9, 3), ("d", 9, 4))
}
EXPERIMENT = ("--data=readings.csv", "--algorithm=c-colme", "--sigma=1", "--no-report")
PACED = (*EXPERIMENT, "--interval=0.02")
LIVE = ("--live", "--algorithm=b-colme", "--agents=2", "--sigma=5", "--interval=0.05")
LIVE_SAMPLES = {"north": [1, 2], "south": [3, 4]}


def write_readings(folder):
    rows = [f"{name},{value}\n" for name, values in STREAMS.items() for value in values]
    (folder / "readings.csv").write_text("agent,value\n" + "".join(rows))


class Site(Commands):
    """A coordinator with `out`, and the nodes north and south with folders of their names."""

    def __init__(self, folder):
        super().__init__(folder)
        self.ports = {name: free_port() for name in ("coordinator", *LIVE_SAMPLES)}
        self.url = f"http://127.0.0.1:{self.ports['coordinator']}"

    def colme(self, *words):
        return super().start(*COLME, *words, COLME_COORDINATOR=self.url)

    def start(self, *settings, agents):
        listen = {name: f"--listen=127.0.0.1:{port}" for name, port in self.ports.items()}
        members = [self.colme("coordinator", *settings, "--out=out", listen["coordinator"])]
        members[0].wait_for(self.url)
        for name in LIVE_SAMPLES:
            flags = (f"--name={name}", f"--state={name}", f"--agents={agents}", listen[name])
            members.append(self.colme("node", *flags))
        return members

    def _ask(self, name, path, body=None, **headers):
        url = f"http://127.0.0.1:{self.ports[name]}{path}"
        request = urllib.request.Request(url, body, headers)
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except OSError:
            return {}

    def status(self):
        return self._ask("coordinator", "/api/status")

    def estimate(self, name):
        return eventually(lambda: self._ask(name, "/estimate"), f"{name} to answer")

    def post(self, name, samples, key):
        self.estimate(name)
        body = json.dumps(samples).encode()
        return self._ask(name, "/samples", body, **{"Idempotency-Key": key})
