import subprocess
import sys

import pytest

from colme.coordinator.run.standing import Status
from colme.results.gain import Gain


@pytest.mark.parametrize(
    ("wrong", "links", "ending"),
    [
        (1, 0.9, "as agents pool with unlike peers until their samples tell them apart"),
        (0, 0, "0% wrong (50% alone), 0% of wrong links left"),
        (1, None, "squared error 3 (1 alone), pooling is not helping"),
    ],
)
def test_the_progress_line_says_why_early_rounds_are_wrong(wrong, links, ending):
    status = Status.model_construct(
        **{"state": "running", "round": 9, "rounds": 20, "live": False, "detail": ""},
        metrics={"wrong_estimates": wrong, "wrong_estimates_local": 0.5, "wrong_links": links}
        | {"mse": 3, "mse_local": 1},
        gain=Gain(saved=-2, low=-3, high=-1),
    )
    assert status.line().endswith(ending)


@pytest.mark.parametrize(("flags", "counts"), [([], False), (["--resample"], True)])
def test_a_replay_in_file_order_is_not_scored_against_its_own_means(tmp_path, flags, counts):
    (data := tmp_path / "data.csv").write_text("agent,value\na,1\nb,2\na,3\nb,5\n")
    command = [sys.executable, "-m", "colme", "simulate", "--data", data, "--no-report", *flags]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert said.stderr.count("round 2/2") == 1 and (" alone)" in said.stderr) == counts
    assert "wrong" not in said.stdout + said.stderr
    assert ("an experiment on the method" in said.stdout) == ("--resample" in said.stdout) == counts
