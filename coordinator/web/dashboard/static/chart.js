// Line charts over rounds or time, drawn with d3. The legend reads the newest values, or those
// pointed at.

const AXES = { top: 8, right: 24, bottom: 20, left: 60 };
const TICK_PIXELS = 90;
const MARK_PIXELS = 9;
const UTC = d3.time.format.utc("%Y-%m-%d %H:%M:%S UTC");

/** `spec` has title, rounds, series of {label, tone, values}, and format; the rest is optional. */
function drawChart(figure, spec) {
  const { title, series, format, log = false } = spec;
  figure.hidden = !series.some(({ values }) => known(values).some((value) => !log || value > 0));
  if (figure.hidden) return;
  if (!figure.firstChild) figure.append(element("figcaption", {}), element("div", { role: "img" }));
  const [caption, plot] = figure.children;
  fill(caption, title, element("span", { className: "legend" }));
  // A reader's zoom lasts while new rounds arrive, but not from one agent to the next.
  const zoom = plot.spec?.subject === spec.subject ? plot.zoom : undefined;
  Object.assign(plot, { ariaLabel: title, spec, zoom });
  if (!plot.isDragged) paintChart(plot);
}

function paintChart(plot) {
  const { rounds, series, format, lastRound, marks = [], height = 132 } = plot.spec;
  const { log = false, fromZero = false, isCount = false } = plot.spec;
  const { isTime = false, shaded = [], present = rounds.length - 1 } = plot.spec;
  const isDrawn = (value) => value !== null && (!log || value > 0);
  const [width, bottom] = [plot.clientWidth, height - AXES.bottom];
  const x = d3.scale.linear().range([AXES.left, width - AXES.right]);
  const zoom = plot.zoom === undefined ? plot.spec.zoom : plot.zoom;
  const all = [isTime ? rounds[0] : 0, lastRound ?? rounds.at(-1)];
  const [first, last] = x.domain(zoom ?? all).domain();
  const isInSight = (_, place) => rounds[place] >= first && rounds[place] <= last;
  const lines = series.flatMap(({ values, low = [], high = [] }) => [values, low, high]);
  const seen = lines.flatMap((line) => line.filter(isInSight)).filter(isDrawn);
  const values = seen.length ? seen : series.flatMap((one) => one.values.filter(isDrawn));
  const [low, high] = d3.extent(fromZero ? [0, ...values] : values);
  const room = high > low ? 0 : Math.abs(high) / 10 || 1;
  const y = (log ? d3.scale.log() : d3.scale.linear())
    .domain([fromZero ? 0 : low - room, high + room])
    .range([bottom, AXES.top])
    .nice(4);

  plot.replaceChildren();
  const svg = d3.select(plot).append("svg").attr({ width, height });
  const powers = log && y.ticks().filter((tick) => tick.toExponential(3).startsWith("1.000"));
  const levels = powers
    ? powers.filter((_, place) => place % Math.ceil(powers.length / 5) === 0)
    : y.ticks(4).filter((tick) => !isCount || Number.isInteger(tick));
  const across = x.ticks(Math.max(2, width / TICK_PIXELS)).filter(Number.isInteger);
  const named = (round, place) => `${place ? "" : "round "}${whole(round)}`;
  const up = d3.svg.axis().scale(y).orient("left").tickValues(levels).tickFormat(format);
  up.tickSize(AXES.left + AXES.right - width).tickPadding(6);
  svg.append("g").attr("transform", `translate(${AXES.left})`).call(up);
  const along = d3.svg.axis().tickSize(4);
  if (isTime)
    along.scale(d3.time.scale.utc().domain([first, last]).range(x.range())).ticks(across.length);
  else along.scale(x).tickValues(across).tickFormat(named);
  svg.append("g").attr("transform", `translate(0, ${bottom})`).call(along);

  // An inner svg clips what a zoom pushes past the sides.
  const box = { x: AXES.left - 3, width: Math.max(width - AXES.left - AXES.right + 6, 1) };
  const inside = svg
    .append("svg")
    .attr({ ...box, height, viewBox: `${box.x} 0 ${box.width} ${height}` });
  const line = d3.svg.line().x((_, place) => x(rounds[place]));
  if (plot.spec.isStepped) line.interpolate("step-after");
  line.y(y).defined(isDrawn);
  const area = d3.svg.area().x((_, place) => x(rounds[place]));
  const spans = shaded.map((isOn, place) =>
    isOn ? `M${x(rounds[place])},${AXES.top}V${bottom}H${x(rounds[place + 1])}V${AXES.top}Z` : "",
  );
  inside.append("path").attr({ class: "band wrong", d: spans.join("") });
  for (const { tone, values, low, high } of series.toReversed()) {
    if (low) {
      // An angle's interval may run through north, and then has no band.
      area.defined((end, place) => end !== null && end <= high[place]);
      area.y0(y).y1((_, place) => y(high[place]));
      inside.append("path").attr({ class: `band ${tone}`, d: area(low) });
    }
    inside.append("path").attr({ class: `line ${tone}`, d: line(values) });
    if (!isTime || low) continue;
    const dot = (value, place) => (value === null ? "" : `M${x(rounds[place])},${y(value)}h0`);
    inside.append("path").attr({ class: `dots ${tone}`, d: values.map(dot).join("") });
  }
  const strokes = marks.map((round) => `M${x(round)},${bottom}v${-MARK_PIXELS}`).join("");
  inside.append("path").attr({ class: "mark wrong", d: strokes });

  const pointer = inside.append("path").attr("class", "pointer");
  const read = () => {
    const wanted = plot.pointed ? x.invert(plot.pointed) : rounds[present];
    const gaps = rounds.map((round) => Math.abs(round - wanted));
    const place = gaps.indexOf(Math.min(...gaps));
    const unknown = isTime ? "" : "?";
    const keys = series.map(({ tone, label, values }) =>
      key(tone, `${label} ${values[place] === null ? unknown : format(values[place])}`),
    );
    const moment = isTime ? UTC(new Date(rounds[place])) : `round ${whole(rounds[place])}`;
    const when = plot.pointed || isTime ? [element("span", {}, moment)] : [];
    fill(plot.previousSibling.lastChild, ...when, ...keys);
    pointer.attr("d", plot.pointed ? `M${x(rounds[place])},${AXES.top}V${bottom}` : null);
  };
  const point = (pixel) => read((plot.pointed = pixel));
  plot.onpointermove = (event) => point(event.clientX - plot.getBoundingClientRect().left);
  plot.onpointerleave = () => point(null);
  read();

  // A drag zooms in, and a click zooms out.
  const brush = d3.svg.brush().x(x);
  brush.on("brushstart", () => (plot.isDragged = true));
  brush.on("brushend", () => {
    const [from, to] = brush.extent();
    const isWide = to - from > Math.max((last - first) / 100, 1);
    paintChart(Object.assign(plot, { isDragged: false, zoom: isWide ? [from, to] : null }));
  });
  svg.append("g").attr("class", "brush").call(brush).selectAll("rect").attr("height", bottom);
}

/** A lone node pools its series within itself, so it has no use for links. */
const needsNoLinks = ({ status, curves }) =>
  status.live && status.nodes.length < 2 && !curves.live_links.some(Boolean);

function drawCurves({ curves, status, epsilon, truth_is_file_mean }) {
  const common = status.live
    ? { rounds: curves.time.map((seconds) => 1000 * seconds), isTime: true, isStepped: true }
    : { rounds: curves.round, lastRound: status.rounds };
  const againstAlone = (name) => [
    { label: status.algorithm, tone: "together", values: curves[name] },
    { label: "alone", tone: "alone", values: curves[`${name}_local`] },
  ];
  const count = (title, label, values) => ({
    title,
    series: [{ label, tone: "together", values }],
    format: whole,
    fromZero: true,
    isCount: true,
  });
  const shares = { ...common, format: percent, fromZero: true };

  drawChart($("wrong-chart"), {
    ...shares,
    title: `Estimates off by over ${number(epsilon)}`,
    series: againstAlone("wrong_estimates"),
  });
  drawChart($("error-chart"), {
    ...common,
    title: "Squared error",
    series: againstAlone("mse"),
    format: (value) => number(value, 3),
    log: true,
  });
  const remaining = [{ label: "remaining", tone: "wrong", values: curves.wrong_links }];
  const liveLinks = needsNoLinks({ status, curves }) ? [] : curves.live_links;
  const links = curves.wrong_links.some(Boolean)
    ? { ...shares, title: "Links between classes", series: remaining }
    : { ...common, ...count("Live links", "links", liveLinks) };
  drawChart($("links-chart"), links);
  drawChart($("agents-chart"), {
    ...common,
    ...count(status.has_metrics ? "Series" : "Agents", "reporting", status.live ? curves.agents : []),
  });

  let note = "";
  if (!curves.round.length) note = "The curves begin with the first round.";
  else if (status.live)
    note = "Nobody knows the true means of a live run, so there are no error curves.";
  else if (truth_is_file_mean)
    note =
      "Each stream's whole-file mean stands in for its truth, so going alone is exact by the end.";
  fill($("curves-note"), note);
}
