import re
import runpy
import shlex

import pytest

import colme
from colme.results.findings import findings
from support.pages import PAGES, ROOT


def test_it_says_what_the_demo_finds():
    file, _, rounds = shlex.split(re.search(r"DEMO := (.*)", (ROOT / "Makefile").read_text())[1])
    result = colme.simulate(ROOT / file, rounds=rounds)
    text = " ".join(PAGES["README"].read_text().split())
    assert f"each see {rounds} of" in text and "a third of the squared error" in text
    assert round(result.metrics["mse_local"][-1] / result.metrics["mse"][-1]) == 3
    held, of = re.search(r"(\d+) of their (\d+) intervals", text).groups()
    assert f"{held} of the {of} intervals hold" in " ".join(findings(result))


@pytest.mark.system
def test_the_first_screen_says_how_well_the_gap_is_filled(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/riders.py"), run_name="__main__")
    errors = re.search(r"mean error +0 +(\S+) +(\S+)", capsys.readouterr().out).groups()
    filled, copied = (float(error.replace(",", "")) for error in errors)
    assert round(copied / filled) == 5 and "a fifth of the error" in PAGES["README"].read_text()
