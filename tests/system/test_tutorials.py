"""The tutorials work from their Markdown, with no file of the checkout, and their claims hold."""

import csv
import re

import pytest

import colme
from support.pages import PAGES
from support.tutorial import Reader, shows

pytestmark = pytest.mark.system


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def errors(reader):
    """Alone, and together."""
    return map(float, re.findall(r"error (?:alone|together): ([\d.]+)", reader.transcript))


def test_a_spreadsheet(reader):
    reader.follow("tutorials/spreadsheet")
    alone, together = errors(reader)
    assert together < 0.6 * alone


def test_a_fleet_on_mqtt(reader):
    reader.follow("tutorials/mqtt")
    estimates = colme.Result.load(reader.folder / "fleet").estimates
    assert list(estimates["samples"] + estimates["set_aside"]) == [144] * 40
    assert (reader.folder / "fleet/report.html").exists()


def test_a_model(reader):
    reader.follow("tutorials/model")
    alone, together = errors(reader)
    assert 16 < together < 0.85 * alone


def test_an_algorithm_of_your_own(reader):
    reader.follow("tutorials/algorithm")
    first, second = (reader.folder / name / "estimates.csv" for name in ("first", "second"))
    assert first.read_text() == second.read_text()
    with (reader.folder / "compared/sweep.csv").open() as table:
        runs = sorted(csv.DictReader(table), key=lambda run: float(run["mse"]))
    assert len(runs) == 9 and runs[0]["algorithm"] == "b-colme"
    assert (reader.folder / "compared/figure.pdf").exists()


def test_no_tutorial_is_left_out():
    assert sum(page.startswith("tutorials/") for page in PAGES) == 4


def test_output_that_differs_from_a_page_is_noticed():
    shown = "09:30:00 Read 40 agents\n...\nerror: 0.45"
    assert shows(shown, "11:00:59 Read  40 agents\nand more\nerror: 0.46\n")
    assert not shows(shown, "11:00:59 Read 41 agents\nerror: 0.45\n")
    assert not shows(shown, "11:00:59 Read 40 agents\nerror: 0.6\n")
