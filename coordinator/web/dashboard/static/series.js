// The table of series. The coordinator searches and sorts, and sends one page.

const PAGE_ROWS = 100;
// Columns whose largest values are what an operator looks for.
const LARGEST_FIRST = ["interval", "age", "flags"];
const PRESENT = ["now", "expected"];
const BLURRED = "Its node is invited. Its readings and exact figures stay on that node's routes.";

const listing = { like: "", sort: "agent", order: "ascending", offset: 0, limit: PAGE_ROWS };

async function refreshSeries(isAskedFor = false) {
  const asked = JSON.stringify(listing);
  const page = await ask("estimates", listing).catch((error) => error);
  if (asked !== JSON.stringify(listing) || (watch.hasLastWord && !isAskedFor)) return;
  if (page instanceof Error) {
    const remedy =
      "The coordinator does not answer. colme estimates FOLDER reads the run's folder.";
    if (isAskedFor) fill($("series-problem"), page instanceof Refusal ? page.message : remedy);
  } else if (page.offset && !page.series.length) await list({ offset: 0 });
  else showSeries(page);
}

function list(changes) {
  Object.assign(listing, changes);
  $("series-scroll").scrollTop = 0;
  return refreshSeries(true);
}

function sortBy(sort) {
  const first = LARGEST_FIRST.includes(sort) ? "descending" : "ascending";
  const other = listing.order === "ascending" ? "descending" : "ascending";
  list({ sort, order: sort === listing.sort ? other : first, offset: 0 });
}

const labelOf = ({ agent, metric }) => (metric ? `${agent}/${metric}` : agent);

function figuresOf(one) {
  const isPooled = one.pooled_low !== null;
  const [low, high] = isPooled ? [one.pooled_low, one.pooled_high] : [one.low, one.high];
  const highs = [high].flat();
  const digits =
    low === null || high === null
      ? 6
      : Math.max(...[low].flat().map((end, axis) => digitsFor([end, highs[axis]]))) - 1;
  const shown = (value) =>
    Array.isArray(value)
      ? `(${value.map((part) => number(part, digits)).join(", ")})`
      : number(value, digits);
  const interval = `${shown(low)} to ${shown(high)}${isPooled ? "" : " (alone)"}`;
  return { shown, estimate: shown(one.estimate), interval: low === null ? "" : interval };
}

function marksOf({ state, evicted, flags, blurred }) {
  const badge = (word, tone = word) => element("span", { className: `badge ${tone}` }, word);
  return element(
    "span",
    { className: "marks" },
    ...(["down", "left"].includes(state) ? [badge(state)] : []),
    ...(evicted ? [badge("evicted")] : []),
    ...(blurred ? [Object.assign(badge("blurred"), { title: BLURRED })] : []),
    ...flags.map((flag) => badge(flag, "flagged")),
  );
}

function showSeries({ total, matching, offset, next_offset, brief, series }) {
  const heading = (name) => {
    if (brief.includes(name)) return name;
    const arrow = { ascending: " ↑", descending: " ↓" }[name === listing.sort && listing.order];
    const title = `Sort by ${name === "interval" ? "the interval's width" : name}`;
    return element("button", { type: "button", value: name, title }, name + (arrow ?? ""));
  };
  const further = (name) => [name, (one) => figuresOf(one).shown(one[name]), "number"];
  const columns = [
    ["agent", (one) => Object.assign(agentButton(one.agent), { value: labelOf(one) })],
    series.some((one) => one.metric) && ["metric", (one) => one.metric],
    ...PRESENT.filter((name) => brief.includes(name)).map(further),
    ["estimate", (one) => figuresOf(one).estimate, "number"],
    ["interval", (one) => figuresOf(one).interval, "number"],
    ...brief.filter((name) => !PRESENT.includes(name)).map(further),
    ["samples", (one) => whole(one.samples), "number"],
    watch.overview.status.live && [
      "age",
      (one) => (one.age_seconds === null ? "" : duration(one.age_seconds)),
      "number",
    ],
    ["flags", marksOf],
    ["node", (one) => one.node],
  ];
  fillTable(
    $("series"),
    columns.filter(Boolean).map(([name, ...rest]) => [heading(name), ...rest]),
    series,
  );
  const shown = `${whole(offset + 1)} to ${whole(offset + series.length)} of `;
  const range = matching > PAGE_ROWS ? shown : "";
  const among = matching < total ? ` found among ${whole(total)}` : " in all";
  fill($("series-count"), total ? `${range}${whole(matching)}${among}` : "None yet.");
  fill($("series-problem"));
  $("series-pages").hidden = matching <= PAGE_ROWS;
  $("series-earlier").disabled = !offset;
  $("series-later").disabled = next_offset === null;
}

/** The coordinator has gone, and this first page is the last that it gives. */
function showLastSeries(page) {
  Object.assign(listing, { like: "", sort: "agent", order: "ascending", offset: 0 });
  $("series-filter").value = "";
  showSeries(page);
}

$("series-filter").oninput = async ({ target }) => {
  const like = target.value;
  await sleep(TYPING_MS);
  if (like === target.value) list({ like, offset: 0 });
};
$("series-earlier").onclick = () => list({ offset: Math.max(listing.offset - PAGE_ROWS, 0) });
$("series-later").onclick = () => list({ offset: listing.offset + PAGE_ROWS });
$("series").onclick = ({ target }) => {
  if (target.matches("th button")) sortBy(target.value);
  else if (target.matches("td button")) inspect(target.value);
};
