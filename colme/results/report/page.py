"""report.html: one file with no script, which opens with no network."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

from matplotlib.figure import Figure

from colme.protocol.errors import InputError
from colme.results.comparison import Series, gather
from colme.results.findings import REPLAY_CAVEAT, findings
from colme.results.markup import Markup, image, joined, tag
from colme.results.outcome import graph_name, has_graph, in_file_order, who_ran
from colme.results.report import tables
from colme.results.report.coefficients import model_sections
from colme.results.report.curves import Chart, Pen, charts_of, legend_of, pens_of
from colme.results.report.intervals import Funnel, Intervals
from colme.results.report.network import draw_network
from colme.results.report.style import MOST_METRICS, render, styled
from colme.results.report.tracks import track_sections
from colme.results.result import Result, replacing
from colme.system.wording import some_of

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
BANDS = "A line is the mean over seeds, and its band runs from the lowest to the highest."
FEW_AGENTS = 50
COMPARISON_KEY = (
    "Means over seeds, with their range. “From round” starts the last stretch in which a share "
    "stayed at or under that level; a dash is a level never reached, or a figure not known."
)


def write_report(results: Sequence[Result], path: Path, labels: Sequence[str] = ()) -> None:
    """The page of one run, or of several laid over each other."""
    if not results:
        raise InputError("there are no runs to report on")
    everyone = gather(results, labels)
    with styled():
        if len(results) == 1:
            title, sections = _title(results[0]), list(_one_run(results[0], everyone))
        else:
            title, sections = f"{len(results):,} runs compared", list(_many_runs(results, everyone))
    versions = sorted({str(result.summary.get("version", "")) for result in results})
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("title", f"{title} · colme"),
        tag("style", Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8"))),
    )
    statuses = Counter(result.status for result in results)
    badges = (
        tag("span", f"{count} {status}" if len(results) > 1 else status, class_=f"badge {status}")
        for status, count in statuses.items()
    )
    body = tag(
        "main",
        tag("header", tag("h1", title), *badges),
        *sections,
        _section("Settings", tables.settings_list(results)),
        tag("footer", f"Run with colme {', '.join(versions)}"),
    )
    with replacing(path) as file:
        file.write(f"{tag('html', head, tag('body', body), lang='en')}\n")


def _title(result: Result) -> str:
    settings = result.summary["settings"]
    title = f"{settings['algorithm']}{' oracle' if settings.get('oracle') else ''}"
    title += f", {who_ran(result)}"
    if settings.get("data"):
        return f"{title}, on {Path(settings['data']).name}"
    return f"{title}, live" if result.summary["source"] == "live" else title


def _one_run(result: Result, everyone: Sequence[Series]) -> Iterator[Markup]:
    yield tag("section", *(tag("p", line) for line in findings(result)), class_="findings")
    yield _warnings(list(_troubles(result)))
    yield from track_sections(result)
    yield tables.tiles(result)
    yield from model_sections(result)
    # For a user's own streams, the estimates are the point.
    lead_with_estimates = result.summary["source"] != "synthetic"
    if lead_with_estimates:
        yield from _estimates(result, opened=len(result.estimates["agent"]) <= FEW_AGENTS)
    # With one row an agent there is no curve, and the only truth to score by is that row.
    if not (result.models or result.summary.get("most_rows") == 1):
        yield _curves(everyone)
    if has_graph(result):
        figure, caption = draw_network(result)
        caption = f"The run used {graph_name(result)}. {caption}"
        picture = image(render(figure, "svg"), "The graph before and after the run")
        yield _section("The graph", tag("figure", picture), tag("p", caption, class_="note"))
    if not lead_with_estimates:
        yield from _estimates(result, opened=False)


def _estimates(result: Result, *, opened: bool) -> Iterator[Markup]:
    if not len(result.estimates["agent"]):
        return
    parts: list[Markup] = []
    for metric in [*dict.fromkeys(result.estimates.get("metric", [None]))][:MOST_METRICS]:
        if intervals := Intervals.of(result, metric):
            parts += [tag("h3", metric)] if metric else []
            parts += intervals.league()
        if funnel := Funnel.of(result, metric):
            figure = Figure((10, 4.2), layout="constrained")
            funnel.draw(figure.add_subplot())
            figure.legend(handles=funnel.legend(), loc="outside upper center", ncols=5)
            caption = tag("figcaption", tag("strong", funnel.title), funnel.meaning)
            parts.append(tag("figure", caption, image(render(figure, "svg"), "A funnel plot")))
    yield _section("Estimates", *parts, tables.estimates_table(result, opened=opened and not parts))


def _many_runs(results: Sequence[Result], everyone: Sequence[Series]) -> Iterator[Markup]:
    troubles = [trouble for result in results for trouble in _troubles(result)]
    for series in everyone:
        if cut_short := [run for run in series.runs if run.status != "complete"]:
            which = some_of(f"{r.summary['settings']['seed']} ({r.status})" for r in cut_short)
            troubles.append(
                f"{series.label}: the figures include incomplete runs, of seed {which}."
            )
    yield _warnings(list(dict.fromkeys(troubles)))
    yield _curves(everyone)
    table = tables.comparison_table(everyone, [_key(pen) for pen in pens_of(everyone)])
    yield _section("In figures", table, tag("p", COMPARISON_KEY, class_="note"))


def _troubles(result: Result) -> Iterator[str]:
    summary = result.summary
    if summary.get("error"):
        yield f"The run failed: {summary['error']}"
    if gaps := summary.get("lost_metric_rounds"):
        yield f"Some rounds' metrics never came from {some_of(gaps)}, and lack their agents."
    yield from summary.get("warnings", [])


def _warnings(troubles: Sequence[str]) -> Markup:
    if not troubles:
        return Markup()
    items = tag("ul", *(tag("li", trouble) for trouble in troubles))
    return tag("section", tag("h2", "Warnings"), items, class_="warnings")


def _curves(everyone: Sequence[Series]) -> Markup:
    charts = charts_of(everyone)
    runs = [run for series in everyone for run in series.runs]
    notes = [BANDS] if len(runs) > len(everyone) else []
    if any(map(in_file_order, runs)):
        notes.append(REPLAY_CAVEAT)
    if any(run.summary["source"] == "live" for run in runs):
        notes.append("Nobody knows the true means in a live run, so it has no errors to draw.")
    if not any(len(series.rounds) for series in everyone):
        notes = ["No round was reported."]
    return _section(
        "Round by round",
        tag("div", *map(_key, legend_of(charts)), class_="legend"),
        tag("div", *map(_chart, charts), class_="charts"),
        tag("p", " ".join(notes), class_="note") if notes else "",
    )


def _chart(chart: Chart) -> Markup:
    # Fixed margins, because measuring the labels takes as long as drawing.
    figure, plot = Figure((5.2, 3.2)), chart.plot
    chart.draw(figure.add_axes((0.135, 0.15, 0.815, 0.82)))
    return tag(
        "figure",
        tag("figcaption", tag("strong", plot.title), chart.meaning),
        image(render(figure, "svg"), f"{plot.title} in each round"),
    )


def _key(pen: Pen) -> Markup:
    dashes = " ".join(f"{2 * length:g}" for length in pen.dashes) or "none"
    line = tag("path", d="M0 5H28", stroke=pen.colour, stroke_width="2.5", stroke_dasharray=dashes)
    return tag("span", tag("svg", line, width="28", height="10"), pen.label, class_="key")


def _section(title: str, *content: str) -> Markup:
    return tag("section", tag("h2", title), joined(content))
