"""Any two features work together, but for the refusals in docs/combinations.md."""

import itertools

import numpy as np
import pytest

from colme.cli.main import colme as root
from colme.protocol.errors import InputError
from support.live import until
from support.members import club
from support.pairs import FEATURES, MEANS, settings_for
from support.secured import TOKEN

__all__ = ["club"]

DEPLOYED = ["deploy compose", "deploy ssh hosts.toml", "deploy slurm --dry-run"]
REFUSED = {"models", "privacy"}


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
        # An invited node reports what it releases, and b-colme's release is exact.
        is_exact = "privacy" not in features and (
            "invitations" not in features or "robust" in features
        )
        assert (row["local_mean"] == pytest.approx(own_mean, abs=1e-9)) == is_exact


@pytest.mark.parametrize(
    "pair", [p for p in itertools.combinations(FEATURES, 2) if set(p) != REFUSED], ids="+".join
)
async def test_two_features_in_a_live_run(club, pair):
    await run_live(club, set(pair))


async def test_models_and_privacy_are_refused(club):
    with pytest.raises(InputError, match="--privacy") as refusal:
        await run_live(club, REFUSED)
    refusal.match("--features|model")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *((f"{words} --privacy=1 --valid=0:1", "--privacy protects nothing") for words in DEPLOYED),
        ("deploy slurm --dry-run --live", "fleet file"),
        ("simulate --live", "live"),
    ],
)
def test_what_a_launcher_refuses(words, message, save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("colme.cli.options.configure_logging", lambda *_: None)
    monkeypatch.setattr("colme.cli.run.prepare_process", lambda: None)
    hosts = save('hosts = ["127.0.0.1:1"]', "hosts.toml")
    with pytest.raises(InputError, match=message):
        root.main(words.split(), standalone_mode=False)
    assert list(tmp_path.iterdir()) == [hosts]
