// Finding an agent, and its explanation.

const TYPING_MS = 150;

const inspected = { name: null, explanation: null, track: null };

const agentButton = (name) =>
  element("button", { type: "button", className: "link", value: name }, name);

function whyUnanswered(error) {
  if (error instanceof Refusal) return error.message;
  return "The coordinator does not answer. colme explain AGENT FOLDER reads the run's folder.";
}

async function inspect(name) {
  Object.assign(inspected, { name, explanation: null, track: null });
  showTrack();
  markInGraph(name);
  $("matches").hidden = $("agent-story").hidden = true;
  $("agent").hidden = name === null;
  if (name === null) return;
  fill($("agent-name"), name);
  fill($("agent-place"), "asking…");
  fill($("agent-problem"));
  await refreshAgent();
  $("agent").scrollIntoView({ block: "nearest" });
}

async function refreshAgent() {
  const { name } = inspected;
  if (name === null) return;
  const answer = await ask("explain", { agent: name }).catch((error) => error);
  if (name !== inspected.name) return;
  if (answer instanceof Error) {
    if (!inspected.explanation) fill($("agent-place"));
    fill($("agent-problem"), whyUnanswered(answer));
    return;
  }
  inspected.explanation = answer;
  fill($("agent-problem"));
  showAgent();
  const track = await ask("track", { agent: name }).catch(() => inspected.track);
  if (name !== inspected.name) return;
  inspected.track = track;
  showTrack();
}

/** colme status links to a series by its name after the #. */
function inspectLinked() {
  const name = new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
  if (name) inspect(name);
}

function showAgent() {
  if (!inspected.explanation) return;
  const { node, summary, coordinates, partners, live_links, events, earlier_events, history } =
    inspected.explanation;
  $("agent-story").hidden = false;
  fill($("agent-place"), `on node ${node}`);
  fill($("agent-summary"), ...summary.map((sentence) => element("p", {}, sentence)));

  const choice = $("agent-coordinate");
  choice.hidden = coordinates.length < 2;
  fill(choice, ...coordinates.map((name) => element("option", {}, `Coordinate ${name}`)));
  const own = (reading) => reading.local_mean[choice.selectedIndex];
  const estimate = (reading) => reading.estimate[choice.selectedIndex];
  const digits = digitsFor(
    known([...partners, ...history].flatMap((one) => [own(one), estimate(one)])),
  );
  const format = (value) => number(value, digits);

  const some = partners.length < live_links ? ` (${partners.length} of ${whole(live_links)})` : "";
  const partnerColumns = [
    [`partner${some}`, (partner) => agentButton(partner.agent)],
    ["samples", (partner) => whole(partner.samples), "number"],
    ["own mean", (partner) => format(own(partner)), "number"],
    ["estimate", (partner) => format(estimate(partner)), "number"],
  ];
  fillTable($("agent-partners"), partnerColumns, partners);

  const earlier = earlier_events ? ` (and ${whole(earlier_events)} earlier)` : "";
  // Live nodes count their own rounds, so their past goes by time.
  const isTime = Boolean(history.at(-1)?.time);
  const dated = (entries) => entries.filter((entry) => entry.time || !isTime);
  const moment = (entry) => (isTime ? Date.parse(entry.time) : entry.round);
  const clock = ({ time, round }) => time?.slice(0, 19).replace("T", " ") ?? `round ${round}`;
  const eventColumns = [
    isTime ? ["time (UTC)", clock] : ["round", (event) => whole(event.round), "number"],
    [`what happened, newest first${earlier}`, (event) => event.text],
  ];
  fillTable($("agent-events"), eventColumns, events.toReversed());

  drawChart($("agent-history"), {
    title: events.length ? "History, with a red mark at each event" : "History",
    isTime,
    rounds: dated(history).map(moment),
    series: [
      { label: "estimate", tone: "together", values: dated(history).map(estimate) },
      { label: "own mean", tone: "alone", values: dated(history).map(own) },
    ],
    subject: inspected.name,
    marks: dated(events).map(moment),
    format,
    height: 170,
  });
}

async function suggest() {
  const like = $("query").value;
  await sleep(TYPING_MS);
  if (like !== $("query").value) return;
  const answer = like.trim() && (await ask("agents", { like }).catch((error) => error));
  if (like !== $("query").value) return;
  const items = (answer.agents ?? []).map((name) => element("li", {}, agentButton(name)));
  const nothing = answer instanceof Error ? whyUnanswered(answer) : "No agent has such a name.";
  fill($("matches"), ...(items.length ? items : [element("li", { className: "muted" }, nothing)]));
  $("matches").hidden = !answer;
}

function inspectFound(name) {
  $("query").value = "";
  inspect(name);
}

$("query").oninput = suggest;
$("search").onsubmit = (event) => {
  event.preventDefault();
  if ($("query").value.trim()) inspectFound($("query").value.trim());
};
$("matches").onclick = $("agent-partners").onclick = ({ target }) => {
  if (target.matches("button")) inspectFound(target.value);
};
$("graph").onclick = (event) => inspect(dotAt(event)?.name ?? inspected.name);
$("agent-close").onclick = () => inspect(null);
$("agent-coordinate").onchange = showAgent;
addEventListener("hashchange", inspectLinked);
addEventListener("click", ({ target }) => ($("matches").hidden ||= !$("search").contains(target)));
addEventListener("keydown", (event) => ($("matches").hidden ||= event.key === "Escape"));
