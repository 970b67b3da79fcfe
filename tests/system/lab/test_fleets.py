"""Live fleets under `colme run`, a stand-in for SSH, and the commands of systemd's units."""

import asyncio
import json
import re
import shlex
import signal
import subprocess

import psutil
import pytest
from click.testing import CliRunner

import colme
from colme.cli.estimates import command as estimates
from support.broker import PASSWORD, Broker
from support.live import clean_environment, free_port, until
from support.machines import eventually
from support.secured import COLME, TOKEN
from support.ssh_lab import loopback_host

pytestmark = pytest.mark.system

FLEET = """
interval = 0.1
no_report = true

[[nodes]]
name = "hall"
input = "hall.csv"
invited = true

[[nodes]]
name = "boiler"
agents = 1
input = "boiler.csv"
"""


def feed(folder, count=1):
    """Each feed differs, or a new file would be taken for one that has been read."""
    with (folder / "hall.csv").open("a") as hall, (folder / "boiler.csv").open("a") as boiler:
        hall.write(f"a,{count}\nb,21\na,22\nb,24\n")  # An invited node releases two at least.
        boiler.write(f"{count}\n")


def samples_in(out):
    done = CliRunner().invoke(estimates, [str(out), "--json"])
    rows = [] if done.exit_code else json.loads(done.stdout)
    return {row["agent"]: row["samples"] for row in rows}


def wait_for_feeds(count, out, *commands):
    def arrived():
        assert all(each.process.poll() is None for each in commands), commands[0].output
        return samples_in(out) == {"a": 2 * count, "b": 2 * count, "boiler": count}

    eventually(arrived, f"{count} feeds", 240)  # SSH installs first.


async def test_one_command_leads_from_a_broker_to_estimates(commands, tmp_path):
    broker = Broker(tmp_path)
    await broker.start()
    commands.callback(broker.stop)
    flags = [f"--input={broker.url}/plant/{{agent}}/{{metric}}", "--listen=0", "--interval=0.1"]
    flags += [f"--output={broker.url}/colme/{{agent}}/{{metric}}", "--no-report"]
    run = commands.start(*COLME, "run", "--live", *flags, COLME_MQTT_PASSWORD=PASSWORD)
    run.wait_for("node gateway subscribed to")
    (log,) = tmp_path.glob("results/*/logs/gateway.log")

    async def has_mean(mean):
        text = (await broker.retained()).get("colme/b7/temp", "{}")
        return json.loads(text).get("local_mean") == mean

    await broker.publish("plant/b7/temp", "20", "22")
    await until(lambda: has_mean(21))
    (gateway,) = psutil.Process(run.process.pid).children()
    assert PASSWORD not in " ".join(gateway.cmdline())
    gateway.kill()
    await broker.publish("plant/b7/temp", "27")
    run.wait_for("node gateway crashed with status -9, and starts again")
    await until(lambda: has_mean(23))

    (gateway,) = psutil.Process(run.process.pid).children()
    run.process.send_signal(signal.SIGTERM)
    run.finish()
    assert not gateway.is_running()
    assert list(colme.Result.load(log.parents[1]).estimates["samples"]) == [3]


def test_a_pipe_goes_in_and_only_estimates_come_out(tmp_path):
    words = [*COLME, "run", "--live", "--input=-", "--output=-", "--listen=0", "--no-report"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(words, cwd=tmp_path, env=clean_environment(), **pipes) as run:
        try:
            run.stdin.write(b"a,20\na,22\n")
            run.stdin.close()
            estimate = next(e for e in map(json.loads, run.stdout) if e["samples"] == 2)
        finally:
            run.terminate()
        assert all(map(json.loads, run.stdout))
    assert (estimate["local_mean"], run.returncode) == (21, 0)


@pytest.mark.parametrize("words", ["run", "deploy ssh hosts.toml --keep-install"])
async def test_a_fleet_carries_on_under_a_new_token(words, commands, tmp_path):
    (tmp_path / "fleet.toml").write_text(FLEET)
    async with loopback_host(tmp_path):
        for count in (1, 2):
            feed(tmp_path, count)
            flags = ("fleet.toml", "--out=out", "--listen=0")
            run = commands.start(*COLME, *words.split(), *flags, COLME_TOKEN=f"{TOKEN}{count}")
            await asyncio.to_thread(wait_for_feeds, count, tmp_path / "out", run)
            run.process.send_signal(signal.SIGINT)
            assert "another token" not in await asyncio.to_thread(run.finish)
            for name in ("hall", "boiler"):  # So that only the nodes' state has them.
                (tmp_path / f"{name}.csv").unlink()


def test_units_run_a_fleet_and_a_revocation_outlasts_the_file(commands, tmp_path):
    (tmp_path / "fleet.toml").write_text(FLEET)
    units, hub = tmp_path / "my units", f"127.0.0.1:{free_port()}"
    commands.start(*COLME, "deploy", "systemd", units, "fleet.toml", f"--advertise={hub}").finish()
    names = ["colme-coordinator.service", *(f"colme-node@{n}.service" for n in ("hall", "boiler"))]
    check = ["systemd-analyze", "verify", *(units / name for name in names)]
    assert "colme" not in subprocess.run(check, capture_output=True, text=True, check=True).stderr

    def start(unit, *instead):
        kit, instance = units / f"{unit}.d/kit", unit.partition("@")[2].removesuffix(".service")
        text = (units / re.sub(r"@\w+", "@", unit)).read_text()
        text += (drop_in := kit.with_name("fleet.conf").read_text())
        loaded = dict(re.findall("^LoadCredential=(.+):(.+)", drop_in, re.MULTILINE))
        assert loaded == {path.name: str(path) for path in kit.iterdir()}
        places = {"%d": kit, "%S": tmp_path / "state", "%C": tmp_path / "cache", "%i": instance}

        def words_of(key):
            lines = re.findall(f"^{key}=(.+)", text, re.MULTILINE)
            words = shlex.split(" ".join(lines[-1:] if key == "ExecStart" else lines))
            return [re.sub("%[dSCi]", lambda found: str(places[found[0]]), word) for word in words]

        variables = dict(word.split("=", 1) for word in words_of("Environment"))
        for name in words_of("UnsetEnvironment"):
            del variables[name]
        return commands.start(*instead or words_of("ExecStart"), **variables)

    feed(tmp_path)
    coordinator, hall, boiler = map(start, names)
    wait_for_feeds(1, tmp_path / "state/colme-coordinator", coordinator, hall, boiler)
    start(names[0], *COLME, "revoke", "hall", f"--coordinator={hub}").finish()
    hall.finish(2)
    coordinator.process.terminate()
    coordinator.finish()
    start(names[0])
    start(names[1]).wait_for("invitation was revoked")
