import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import colme
from colme.protocol.errors import InputError
from colme.results.report.export import Size
from support.reports import made_up

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def runs(tmp_path):
    for name, settings, errors in (
        ("a", {}, [4, 2, 1]),
        ("b", {"seed": 1}, [8, 4, 2]),
        ("c", {"depth": 3}, [9, 3, 1]),
    ):
        (tmp_path / name).mkdir()
        made_up(settings, mse=errors).write(tmp_path / name)


def texts_of(path):
    return list(ElementTree.parse(path).iter(f"{SVG}text"))


@pytest.mark.parametrize(
    ("text", "inches"),
    [
        ("column", (3.3, None)),
        ("3.5", (3.5, None)),
        ("3.3x2.4in", (3.3, 2.4)),
        ("12.7 X 5.08 cm", (5, 2)),
        ("254mmx2in", (10, 2)),
        ("216.81pt", (3, None)),
    ],
)
def test_sizes_are_read_as_people_write_them(text, inches):
    size = Size.parse(text)
    assert (size.width, size.height) == pytest.approx(inches)


def test_a_figure_has_the_size_the_font_and_the_labels_asked_for(cli, capsys):
    labels = ["_α <b> $x$", "d=3 & more"]
    cli(
        *("report", "a", "c", "b", "--plots=squared-error", "--size=3.5x2in", "--font-size=7"),
        *(f"--label={label}" for label in labels),
        *("--alone-label=Local", "--x-label=t", "--y-label=MSE", "--out=f.svg", "--out=f.pdf"),
    )
    assert f"{labels[0]}: b-colme, depth 2 (2 runs)" in capsys.readouterr().out
    root, texts = ElementTree.parse("f.svg").getroot(), texts_of("f.svg")
    assert (root.get("width"), root.get("height")) == ("252pt", "144pt")
    assert {re.search(r"([\d.]+)px", text.get("style"))[1] for text in texts} == {"7"}
    assert [text.text for text in texts[-3:]] == [*labels, "Local"]
    assert {"t", "MSE"} <= {text.text for text in texts}
    bands = [path for path in root.iter() if "fill-opacity: 0.16" in path.get("style", "")]
    assert len(bands) == 1
    pdf = Path("f.pdf").read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 252 144 \]", pdf) and b"/Type3" not in pdf


def test_a_page_takes_labels_too(cli):
    cli("report", "a", "c", "--label", "<i>Ours", "--label", "Theirs")
    assert "&lt;i&gt;Ours" in Path("comparison.html").read_text()


def test_characters_that_the_font_lacks_are_named(cli, capsys):
    cli("report", "a", "--label", "σ 提案", "--plots", "squared-error", "--out", "f.pdf")
    assert "has no 提案;" in capsys.readouterr().err


def test_intervals_show_one_metric_and_say_how_many_agents_fit(cli, save):
    rows = [f"s{n},{m},{n + k}" for n in range(30) for m in ("heat", "wet") for k in range(3)]
    data = save("\n".join(["agent,metric,value", *rows]))
    colme.simulate(data=data, metric_column="metric", out="fleet", no_report=True)
    cli("report", "fleet", "--plots", "intervals", "--size", "column", "--out", "f.svg")
    texts = [text.text for text in texts_of("f.svg")]
    names = [text for text in texts if re.fullmatch(r"s\d+", text)]
    assert (names[0], names[-1]) == ("s0", "s29")
    assert f"{len(names)} of 30 agents, metric heat" in texts


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a b c --label x --label y --label z", "make 2: b-colme, depth 2; b-colme, depth 3"),
        ("a --label=", "a label is empty"),
        ("a --size column", "--size is for a picture"),
        ("a --out f.pdf --size wide", "write column, page"),
        ("a --out f.pdf --size 85x60", "as in 85x60mm"),
        ("a --out f.pdf --font-size nan", "give 4 to 48 points"),
        ("a --out f.pdf --size 2x1 --font-size 14", "do not fit in 2 by 1 inches"),
        ("a --out f.pdf --y-label x", "once for each plot: wrong estimates, squared error"),
        ("a --out f.pdf --plots intervals", "gives none"),
        ("a c --out f.pdf --plots intervals", "of one run"),
    ],
)
def test_what_cannot_be_drawn_is_refused(cli, words, message):
    with pytest.raises(InputError, match=message):
        cli("report", *words.split())
    assert not Path("f.pdf").exists()
