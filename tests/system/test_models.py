"""Models between real processes."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pandas
import pytest

import colme
from support.live import clean_environment
from support.models import Line, features_of, frame_of, linear_rows
from support.pages import ROOT

pytestmark = pytest.mark.system

ROWS = linear_rows([[1, -1], [-1, 2]] * 6, 15)
SETTINGS = {"data": frame_of(ROWS), "features": features_of(ROWS), "degree": 4, "settle": 15}


def test_run_agrees_with_simulate():
    apart, together = colme.run(nodes=3, **SETTINGS), colme.simulate(**SETTINGS)
    for name in ("estimate", "pooled_low", "local"):
        assert apart.coefficients[name] == pytest.approx(together.coefficients[name], abs=1e-9)
    strangers = SETTINGS["data"].assign(agent="new")
    ours, theirs = (colme.predict(r, strangers)["prediction_high"] for r in (apart, together))
    assert ours == pytest.approx(theirs, abs=1e-9)


def test_the_scikit_learn_example(tmp_path):
    command = [sys.executable, ROOT / "examples" / "digits.py"]
    output = subprocess.check_output(command, cwd=tmp_path, env=clean_environment(), text=True)
    alone, together = map(int, re.findall(r"(\d+)% right", output))
    assert together > alone + 10


def test_a_million_parameters_travel(monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})

    @colme.register_learner("wide")
    class Wide(colme.Learner):
        """Each parameter learns the mean."""

        def __init__(self, terms, seed):
            self.means = np.zeros(10**6)

        def get_arrays(self):
            return [self.means]

        def set_arrays(self, arrays):
            (self.means,) = arrays

        def train(self, x, y):
            self.means += (y.mean() - self.means) / 2

        def loss(self, x, y):
            return (y - self.means[0]) ** 2

    table = frame_of(ROWS[:2, :2]).assign(value=[1, 1, 3, 3])
    result = colme.run(data=table, features="x0", model="wide", settle=8)
    assert colme.learner_of(result, "a0").means[[0, -1]] == pytest.approx([2, 2], abs=0.1)


def test_a_node_with_a_regression_loads_no_library_for_it():
    program = (
        "import sys, colme, colme.node.runtime; colme.find_algorithm('mix-logistic');"
        "print({'sklearn', 'scipy', 'pyarrow', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_learner_in_a_plugin_outlives_a_crash_and_predicts(tmp_path):
    head = 'import numpy as np\nimport colme\n@colme.register_learner("line")\n'
    (tmp_path / "line.py").write_text(head + inspect.getsource(Line))
    (tmp_path / "crash.toml").write_text(
        '[[faults]]\nkind = "crash"\nnodes = [1]\nrounds = [10, 10]\nrestart_after = 0.1\n'
    )
    table = frame_of(linear_rows([[2, -1]] * 4, 30, noise=0.1))
    table.to_csv(tmp_path / "rows.csv", index=False)

    def command(line):
        words = [sys.executable, "-m", "colme", *line.split()]
        place = {"cwd": tmp_path, "env": clean_environment()}
        return subprocess.run(words, capture_output=True, text=True, check=False, **place)

    model = "--plugin line.py --model line --features x0,x1"
    ran = command(f"run crash.toml --data rows.csv {model} --nodes 2 --out out --no-report")
    assert ran.returncode == 0, ran.stderr
    assert "load it with --plugin" in command("predict out --data rows.csv").stderr
    command("predict out --data rows.csv --plugin line.py --out found.csv")
    found = pandas.read_csv(tmp_path / "found.csv")["prediction"]
    assert found.tolist() == pytest.approx((2 * table["x0"] - table["x1"]).tolist(), abs=0.2)
