"""Each cell of the table in docs/combinations.md is true."""

import itertools
import logging
from pathlib import Path

import click
import numpy as np
import pytest

import colme
from colme.cli.main import colme as root
from colme.cli.options import load
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.settings.process import NodeOptions
from support.live import until
from support.members import club
from support.pairs import FEATURES, MEANS, assert_learnt, flags_for, settings_for, verdicts
from support.secured import TOKEN

__all__ = ["club"]

TABLE = verdicts()
BY_HAND = ["colme coordinator", "colme deploy systemd"]
LAUNCHERS = ["colme simulate", "colme run"]
LAUNCHERS += [f"colme deploy {name}" for name in ("compose", "ssh", "slurm")]
NAMED_AS = {"metrics": "metric", "models": "--features|model", "invitations": "colme invite"}


def assert_names(refusal, *features):
    for feature in features:
        words = NAMED_AS.get(feature, f"--{feature}").split("|")
        assert any(word in str(refusal) for word in words), refusal


def test_the_table_has_every_pair():
    pairs = [(b, a) for a, b in itertools.combinations(FEATURES, 2)]
    assert sorted(TABLE) == sorted([*pairs, *itertools.product(BY_HAND + LAUNCHERS, FEATURES)])


async def run_live(club, features):
    """Two nodes of three agents each. Raises InputError if anything is refused."""
    await club.start_coordinator(club.holder, **settings_for(features), agents=6, drift=None)
    is_gateway = bool({"gateway", "metrics"} & features)
    hosting = {"gateway": True} if is_gateway else {"agents": 3}
    secret = None if "invitations" in features else TOKEN
    random, sent, nodes = np.random.default_rng(0), {}, {}
    for name in ("north", "south"):
        node = nodes[name] = await club.join(name, secret=secret, **hosting)
        metrics = list(MEANS) if "metrics" in features else [""]
        for number, metric in itertools.product(range(3), metrics):
            agent, x = f"{name}/{number}", random.normal(size=64)
            values = sent[agent, metric] = MEANS[metric or "heat"] + x
            rows = [{"features": {"x": a}, "value": b} for a, b in zip(x, values, strict=True)]
            series = {"agent": agent} | ({"metric": metric} if metric else {})
            # Under a model the south has no rows of its own to go by.
            body = rows[: 64 if name == "north" else 1] if "models" in features else list(values)
            status, answer = await node.post(body, **series)
            if status != 200:
                raise InputError(answer["error"])

    async def has_pooled():
        if "models" in features:
            answer = await nodes["south"].predict(
                {"features": {"x": 3}}, **series | {"agent": "south/0"}
            )
            return answer.get("prediction") == pytest.approx(MEANS[metric or "heat"] + 3, abs=0.1)
        status, page = [await club.ask("GET", f"/api/{route}") for route in ("status", "estimates")]
        rows = [row for row in page["series"] if row["samples"] == 64]
        return (
            len(rows) == len(sent)
            and all(node["messages"] for node in status["nodes"])
            and all(row["estimate"] != row["local_mean"] for row in rows)
            and rows
        )

    rows = await until(has_pooled)
    for row in () if "models" in features else rows:
        own_mean = sent[row["agent"], row["metric"]].mean()
        assert row["estimate"] == pytest.approx(MEANS[row["metric"] or "heat"], abs=0.5)
        is_exact = not {"privacy", "invitations"} & features
        assert (row["local_mean"] == pytest.approx(own_mean, abs=1e-9)) == is_exact


@pytest.mark.parametrize("pair", [pair for pair in TABLE if pair[0] in FEATURES], ids="+".join)
async def test_two_features_in_a_live_run(club, pair):
    if TABLE[pair] == "works":
        await run_live(club, set(pair))
    else:
        with pytest.raises(InputError) as refusal:
            await run_live(club, set(pair))
        assert_names(refusal.value, *pair)


@pytest.mark.parametrize("feature", FEATURES)
def test_a_unit_sets_each_feature_by_variables(feature, monkeypatch):
    """The live runs above are started by hand, and a unit starts the same two commands."""
    assert {TABLE[row, feature] for row in BY_HAND} == {"works"}
    hosting = {"gateway": True} if feature in ("gateway", "metrics") else {}
    for name, model, settings in (
        ("coordinator", Experiment, {"live": True, **settings_for({feature})}),
        ("node", NodeOptions, hosting),
    ):
        with monkeypatch.context() as unit:
            for key, value in settings.items():
                unit.setenv(f"COLME_{key.upper()}", str(value).lower())
            flags = root.get_command(None, name).make_context(name, []).params
        assert load(model, flags) == model(**settings)


class LaunchedError(Exception):
    """Everything was accepted, and processes would start now."""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs a launcher up to its first process, and then simulates the job that it would run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr("colme.cli.options.configure_logging", lambda *_: None)
    for module in ("run", "deploy.ssh"):
        monkeypatch.setattr(f"colme.cli.{module}.prepare_process", lambda: None)

    def stop(job, *_, **__):
        raise LaunchedError(job.settings.flat(include=job.asked.model_fields_set))

    monkeypatch.setattr("colme.deploy.local.launch", stop)
    monkeypatch.setattr("colme.deploy.ssh.launcher.Fleet", stop)
    Path("hosts.toml").write_text('hosts = ["127.0.0.1"]')

    def run(launcher, flags):
        words, file = {
            "compose": (["--image=colme", "--out=project"], "project/experiment/experiment.toml"),
            "slurm": (["--dry-run", "--out=project"], "project/slurm/experiment.toml"),
            "ssh": (["hosts.toml"], None),
        }.get(launcher.split()[-1], (["--out=out"], None))
        try:
            root.main([*launcher.split()[1:], *words, *flags], standalone_mode=False)
        except LaunchedError as launched:
            colme.simulate(**launched.args[0] | {"out": "out"})
        if file:
            colme.simulate(file, out="out")

    return run


@pytest.mark.parametrize("pair", list(itertools.product(LAUNCHERS, FEATURES)), ids="+".join)
def test_a_feature_with_a_launcher(launch, pair, tmp_path, monkeypatch):
    launcher, feature = pair
    if feature == "invitations":
        monkeypatch.setenv("COLME_TOKEN", "colme-node-1.of-another-run")
    flags = flags_for({feature}, tmp_path)
    if TABLE[pair] == "refused":
        with pytest.raises((InputError, click.UsageError)) as refusal:
            launch(launcher, flags)
        assert_names(refusal.value, feature)
        assert not Path("project").exists() and not Path("out").exists()
    else:
        launch(launcher, flags)
        assert_learnt("out", {feature})
