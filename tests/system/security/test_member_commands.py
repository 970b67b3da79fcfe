"""`colme invite`, `colme revoke` and `--dial-only`, as processes."""

import json
import os
import secrets
import shutil
import subprocess

import pytest

from support.machines import eventually
from support.secured import COLME, TOKEN, start_coordinator, url_of

pytestmark = pytest.mark.system


def colme(*words, inside=(), token=TOKEN):
    variables = os.environ | {"COLME_TOKEN": token}
    return subprocess.run([*inside, *COLME, *words], env=variables, capture_output=True, text=True)


def test_inviting_and_revoking_and_a_holder_of_the_token_stays_light(commands):
    at = f"--coordinator={url_of(start_coordinator(commands, '--live', COLME_TOKEN=TOKEN))}"
    (secret,) = colme("invite", "boiler 7/ü", at).stdout.splitlines()
    invited = commands.start(*COLME, "node", at, COLME_TOKEN=secret)
    holder = commands.start(*COLME, "node", at, COLME_TOKEN=TOKEN, PYTHONPROFILEIMPORTTIME=1)
    url = url_of(holder)
    (watcher,) = colme("invite", "--read-only", at).stdout.splitlines()

    def both_send():
        nodes = json.loads(colme("status", "--json", at, token=watcher).stdout)["nodes"]
        return len(nodes) == 2 and all(node["messages"] for node in nodes)

    eventually(both_send, f"messages between {url} and the invited node")
    assert "aiohttp" in holder.output
    assert "cryptography" not in holder.output
    for token in (secret, watcher):
        assert colme("stop", at, token=token).returncode == 2
    assert colme("revoke", "boiler 7/ü", at).stdout == "boiler 7/ü is shut out.\n"
    assert "was revoked" in invited.finish(2)


@pytest.fixture
def namespaces():
    """A hub, and two hosts that have a link to it and no route to each other."""
    names = [f"colme-{secrets.token_hex(3)}-{role}" for role in ("hub", "left", "right")]

    def ip(*words, check=True):
        return subprocess.run(["ip", *words], capture_output=True, check=check)

    if not shutil.which("ip") or ip("netns", "add", names[0], check=False).returncode:
        pytest.skip("network namespaces cannot be made here")
    try:
        hub = ("-n", names[0])
        ip(*hub, "link", "set", "lo", "up")
        ip(*hub, "address", "add", "10.0.0.1/32", "dev", "lo")
        for number, name in enumerate(names[1:], 1):
            ip("netns", "add", name)
            ip(*hub, "link", "add", f"v{number}", "type", "veth", "peer", "up0", "netns", name)
            for where, device, end in ((hub, f"v{number}", 1), (("-n", name), "up0", 2)):
                ip(*where, "address", "add", f"10.0.{number}.{end}/24", "dev", device)
                ip(*where, "link", "set", device, "up")
            ip("-n", name, "link", "set", "lo", "up")
            ip("-n", name, "route", "add", "10.0.0.1/32", "via", f"10.0.{number}.1")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            ip("netns", "delete", name, check=False)


def test_nodes_that_nobody_can_reach_pool_through_one_that_listens(namespaces, commands, tmp_path):
    hub, *hidden = namespaces
    plain = "--insecure"
    at = "--coordinator=10.0.0.1:7400"
    experiment = ("--agents=12", "--degree=4", "--rounds=30", "--means=0", "--no-report", plain)
    coordinator = commands.start(
        *(*hub, *COLME, "coordinator", "--listen=10.0.0.1:7400", "--out=out", *experiment),
        COLME_TOKEN=TOKEN,
    )
    url_of(coordinator)
    tokens = TOKEN, colme("invite", "1", at, plain, inside=hub).stdout.strip()
    for number, (inside, token) in enumerate(zip(hidden, tokens, strict=True)):
        flags = (f"--name={number}", "--agents=4", "--dial-only")
        commands.start(*inside, *COLME, "node", at, plain, *flags, COLME_TOKEN=token)
    flags = ("--name=2", "--agents=4", "--listen=10.0.0.1")
    commands.start(*hub, *COLME, "node", at, plain, *flags, COLME_TOKEN=TOKEN)

    output = coordinator.finish()
    assert "lost peer" not in output
    assert "cannot be reached" not in output
    rows = (tmp_path / "out/links.csv").read_text().splitlines()[1:]
    hosts = {frozenset(int(agent[1:]) // 4 for agent in row.split(",")[:2]) for row in rows}
    assert {pair for pair in hosts if len(pair) == 2} == {frozenset((0, 2)), frozenset((1, 2))}
    assert json.loads((tmp_path / "out/summary.json").read_text())["messages"] >= 4 * 28
