"""What the report and the terminal show of series that are tracked through time."""

import re
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import colme
from colme.cli import estimates, report
from colme.cli.progress import conclude
from colme.protocol.errors import InputError
from colme.results.report import write_report
from colme.results.report.tracks import picture_of
from support.pages import ROOT

RIDERS = runpy.run_path(str(ROOT / "examples/riders.py"))
TRUTH = [float(RIDERS["DAYS"][day]["Quincy_Wells"]) for day in RIDERS["HIDDEN"]]
NAME = "<b>Quincy"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The demo, in which Austin also misses the last six days."""
    folder = tmp_path_factory.mktemp("riders")
    data = RIDERS["write_with_gap"](folder / "riders.csv")
    lines = data.read_text().replace("Quincy_Wells", NAME).splitlines()
    lines[-6:] = [re.sub(r",\d+", ",", line, count=1) for line in lines[-6:]]
    data.write_text("\n".join(lines))
    return colme.simulate(data=data, time_column="date", out=folder / "out", no_report=True)


def test_the_picture_has_the_gap_filled_and_the_days_to_come(result):
    picture_of(result, NAME).draw(axes := Figure().add_subplot())
    _, readings, filled, forecast = axes.lines
    in_gap = np.isfinite(filled.get_ydata())
    assert [str(day)[:10] for day in filled.get_xdata()[in_gap]] == RIDERS["HIDDEN"]
    assert (np.isnan(readings.get_ydata()) == in_gap).all()
    # The week before is off by over 2,000 riders a day.
    assert np.abs(filled.get_ydata()[in_gap] - TRUTH).mean() < 1000
    assert str(forecast.get_xdata()[0]).startswith("2015-12-14")


def test_the_report_leads_with_open_alerts_that_link_to_pictures(result, tmp_path):
    write_report([result], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("Needs attention") < page.index("Through time") < page.index(">Estimates<")
    links = re.findall(r'<a href="#([\w-]+)">(.*?)</a>', page)
    assert links[0][1] == "Austin" and NAME not in page
    for anchor, label in links:
        assert f'<figure id="{anchor}"><figcaption><strong>{label}</strong>' in page


def test_the_terminal_leads_with_now(result, capsys):
    conclude(result)
    said = capsys.readouterr().out
    assert "in steps of 1d, with a season of 7d.\nNow: " in said
    assert "  Austin is silent: No reading since 2015-12-07" in said
    table = CliRunner().invoke(estimates.command, [str(result.path)]).stdout
    assert table.split()[:4] == ["agent", "now", "expected", "estimate"]


def test_any_series_can_be_drawn(result, tmp_path):
    words = [str(result.path), "--series", "Polk", "--out", str(tmp_path / "polk.svg")]
    CliRunner().invoke(report.command, words, catch_exceptions=False)
    assert ">Polk<" in (tmp_path / "polk.svg").read_text()
    with pytest.raises(InputError, match="no such series; it has"):
        picture_of(result, "Nowhere")
