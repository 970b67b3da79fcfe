"""A small run for each feature."""

import numpy as np

import colme

FEATURES = ["gateway", "metrics", "models", "privacy", "robust", "invitations"]
MEANS = {"heat": 5, "wet": 15}
SETTINGS = {
    "models": {"features": "x"},
    "privacy": {"privacy": 20, "valid": "0:20"},
    "robust": {"robust": True},
}


def settings_for(features):
    settings = {k: v for name in features for k, v in SETTINGS.get(name, {}).items()}
    if "robust" in features and "models" not in features:
        settings |= {"algorithm": "b-colme", "sigma": 1}
    return settings


def flags_for(features, folder):
    """Writes the table that the flags name."""
    random, metrics = np.random.default_rng(0), MEANS if "metrics" in features else ["heat"]
    rows = [
        f"s{agent},{metric},{x:.3f},{MEANS[metric] + x:.3f}\n"
        for agent in range(4)
        for metric in metrics
        for x in random.normal(size=64)
    ]
    (folder / "rows.csv").write_text("agent,kind,x,value\n" + "".join(rows))
    settings = settings_for(features) | {"data": folder / "rows.csv", "no-report": True}
    if "metrics" in features:
        settings["metric-column"] = "kind"
    return [f"--{k}" if v is True else f"--{k}={v}" for k, v in settings.items()]


def assert_learnt(folder, features):
    result = colme.Result.load(folder)
    table, settings = result.estimates, result.summary["settings"]
    assert result.status == "complete"
    assert settings["robust"] == ("robust" in features)
    assert bool(settings["privacy"]) == ("privacy" in features)
    assert ("metric" in table) == ("metrics" in features)
    if "models" in features:
        np.testing.assert_allclose(result.coefficients["estimate"], [5, 1] * 4, atol=0.05)
    else:
        expected = [MEANS[metric] for metric in table.get("metric", ["heat"] * 4)]
        np.testing.assert_allclose(table["estimate"], expected, atol=0.5)
        assert (table["estimate"] != table["local_mean"]).all()
