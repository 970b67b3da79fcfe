"""The shipped configuration and alert rules, under the real Prometheus."""

import asyncio
import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from click.testing import CliRunner

from colme.cli.main import colme
from colme.net.security import Security, find_token
from support.live import free_port
from support.watched import ask, until, watched

pytestmark = pytest.mark.system

SHIPPED = Path(__file__).parents[3] / "deploy" / "prometheus"


def promtool(*words):
    done = subprocess.run(["promtool", *words], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_fire_when_they_should():
    promtool("check", "rules", SHIPPED / "colme-alerts.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads((SHIPPED / "grafana.json").read_text())["panels"]
    rules = [{"record": "a", "expr": query["expr"]} for one in panels for query in one["targets"]]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", "--lint=none", tmp_path / "rules")


async def test_rules_and_dashboard_use_only_figures_that_a_live_run_gives(tmp_path):
    texts = ((SHIPPED / name).read_text() for name in ("colme-alerts.yml", "grafana.json"))
    used = set(re.findall(r"colme_run_\w+", "".join(texts)))
    rng = np.random.default_rng(0)
    async with watched(tmp_path, live=True, interval=0.05, valid="-50:50") as run:
        node = await run.add_node("hub", 6)

        async def all_given():
            for agent in range(6):
                samples = [99, *rng.normal(size=3)]
                await run.request("POST", f"/samples?agent={agent}", node, json=samples)
            return used <= set(
                re.findall(r"^# TYPE (\w+)", await run.get("/metrics"), re.MULTILINE)
            )

        assert await until(all_given) and len(used) == 10


async def test_prometheus_scrapes_a_coordinator_with_a_read_only_secret_and_tls(tmp_path):
    keys, home = tmp_path / "credentials", shutil.copytree(SHIPPED, tmp_path / "prometheus")
    CliRunner().invoke(colme, ["certs", str(keys)], catch_exceptions=False)
    (home / "colme").mkdir()
    shutil.copy(keys / "ca.pem", home / "colme")
    files = (keys / name for name in ("cert.pem", "key.pem", "ca.pem"))
    security = Security(find_token(keys / "token"), *files, tls_name="colme")
    address = f"127.0.0.1:{free_port()}"

    async with watched(tmp_path / "out", security=security, live=True) as run:
        await run.add_node("attic")
        trust = ["--token-file", keys / "token", "--tls-ca", keys / "ca.pem", "--tls-name", "colme"]
        secret = await ask(run, "invite", "prometheus", "--read-only", *map(str, trust))
        (home / "colme" / "token").write_text(secret)
        config = home / "prometheus.yml"
        text = config.read_text().replace("localhost:7400", run.url.removeprefix("https://"))
        config.write_text(text.replace("15s", "1s"))
        promtool("check", "config", config)
        words = [f"--config.file={config}", f"--web.listen-address={address}"]
        process = await asyncio.create_subprocess_exec(
            "prometheus", *words, f"--storage.tsdb.path={tmp_path / 'series'}"
        )

        async def scraped():
            url, query = f"http://{address}/api/v1/query", {"query": "colme_run_node_up == 1"}
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", url, params=query) as response:
                    return (await response.json())["data"]["result"]

        try:
            assert (await until(scraped))[0]["metric"]["node"] == "attic"
        finally:
            process.kill()
            await process.wait()
