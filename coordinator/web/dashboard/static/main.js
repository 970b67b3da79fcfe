// Polling, and saying truthfully how things stand: waiting, running, over, or out of reach.

const POLL_MS = 1000;
const ENDING_POLL_MS = 40_000;

const watch = {
  overview: null,
  heardAt: null,
  locked: false,
  awaitingEnd: false,
  hasLastWord: false,
};

const isOver = (overview) => !["waiting", "running"].includes(overview.status.state);

function announce(tone, state, notice = "") {
  $("state").className = `badge ${tone}`;
  fill($("state"), state);
  $("notice").className = `notice ${tone}`;
  $("notice").hidden = !notice;
  fill($("notice"), notice);
  $("run").classList.toggle("stale", tone === "lost");
  document.title = `colme: ${state}`;
}

function noticeOf({ status, error, folder, node_counts }) {
  const detail = status.detail && `${status.detail[0].toUpperCase()}${status.detail.slice(1)}.`;
  const results = `Its results go to ${folder}.`;
  const goingOn =
    status.live && node_counts.alive ? " Its live nodes go on without the coordinator." : "";
  return {
    waiting: detail,
    running: detail,
    complete: `The run is complete. ${results}`,
    degraded: `The run ended without some of its nodes. ${detail} ${results}`,
    stopped: `The run was stopped at round ${whole(status.round)}.${goingOn} ${results}`,
    failed: `The run failed: ${error}.`,
  }[status.state];
}

function showFigures({ status, curves, wall_seconds, sent_bytes }) {
  const { wrong_estimates, wrong_estimates_local, mse, mse_local, live_links } = status.metrics;
  // With no classes, ε is a line that nobody drew.
  const wrong = status.metrics.wrong_links === null ? null : wrong_estimates;
  const outOf = (total) => (total ? `of ${whole(total)}` : "");
  // A live run waits for nobody, and its expected number is mostly a default.
  const isComplete = status.live || status.agents === status.expected_agents;
  const { saved, low, high } = status.gain;
  const share = (value) => `${whole(Math.round(100 * value) || 0)}%`;
  const gain =
    low > 0
      ? ["Saved by pooling", saved, share, `${share(low)} to ${share(high)}`]
      : [
          "Squared error",
          low === null ? null : 1 - saved,
          (value) => `${number(value, 3)}×`,
          "that of going alone",
        ];
  // With metrics or vectors there are several means, which the words below the tiles give.
  const { mean, low: least, high: most } = status.fleet ?? {};
  const digits = digitsFor([least, most]) - 1;
  const fleet = (value) => number(value, digits);
  const interval = [least, most].every(Number.isFinite) ? `${fleet(least)} to ${fleet(most)}` : "";
  const isAlone = needsNoLinks({ status, curves });
  const figures = [
    ["Round", status.round, whole, outOf(status.rounds)],
    [
      status.has_metrics ? "Series" : "Agents",
      status.agents,
      whole,
      isComplete ? "" : outOf(status.expected_agents),
    ],
    ["Wrong estimates", wrong, percent, `${percent(wrong_estimates_local ?? 0)} alone`],
    ["Squared error", mse, (value) => number(value, 2), `${number(mse_local ?? 0, 2)} alone`],
    ["Fleet's mean", mean, fleet, interval],
    gain,
    ["Live links", isAlone ? null : live_links, whole, ""],
    ["Sent", isAlone ? null : sent_bytes, bytes, ""],
    ["Time", wall_seconds, duration, ""],
  ];
  const tile = ([label, value, format, aside]) =>
    element(
      "div",
      {},
      element("dt", {}, label),
      element("dd", {}, format(value), element("span", { className: "muted" }, aside)),
    );
  fill($("figures"), ...figures.filter(([, value]) => Number.isFinite(value)).map(tile));

  const [value, max] =
    status.state === "waiting"
      ? [status.agents, status.expected_agents]
      : [status.round, status.rounds];
  Object.assign($("progress"), { hidden: !max, max: max || 1, value, className: status.state });
}

function showOverview(overview) {
  if (watch.overview && watch.overview.run !== overview.run) inspect(null);
  if (!watch.overview) inspectLinked();
  watch.overview = overview;
  watch.heardAt = new Date();
  const { status } = overview;
  $("run").hidden = $("search").hidden = false;
  announce(status.state, status.state, noticeOf(overview));
  if (status.state === "running" && status.detail) $("notice").className = "notice waiting";
  fill($("subject"), status.live ? `${status.algorithm}, live` : status.algorithm);
  showFigures(overview);
  fill($("gain"), overview.in_words.join(" "));
  showAlerts(overview);
  drawCurves(overview);
  showNodes(overview);
}

function showFailure(error) {
  if (error.status === 401) return askForToken();
  // A coordinator exits with its run, which is no loss.
  if (watch.overview && isOver(watch.overview)) return;
  const since = watch.heardAt ? ` What you see is from ${watch.heardAt.toLocaleTimeString()}.` : "";
  // fetch fails with these two; anything else is not the connection's fault.
  const silent = ["TypeError", "TimeoutError"].includes(error.name);
  const cause = silent
    ? "The coordinator does not answer."
    : `The coordinator's answer is of no use: ${error.message}.`;
  announce(
    "lost",
    "connection lost",
    `${cause}${since} Agents may be going on without it. Trying again.`,
  );
}

function askForToken(wrong = sessionStorage.getItem(TOKEN_KEY) !== null) {
  fill($("refusal"), wrong ? "That is not this coordinator's token." : "");
  sessionStorage.removeItem(TOKEN_KEY);
  watch.locked = $("run").hidden = $("search").hidden = true;
  $("login").hidden = false;
  announce("stopped", "locked");
  $("token").focus();
}

async function awaitEnding() {
  if (watch.awaitingEnd) return;
  watch.awaitingEnd = true;
  let ending = null;
  while (ending === null) ending = await ask("ending", {}, ENDING_POLL_MS).catch(() => false);
  watch.awaitingEnd = false;
  if (!ending) return;
  watch.hasLastWord = true;
  showOverview(ending.overview);
  if (ending.graph) showGraph(ending.graph);
  if (ending.overview.last_series) showLastSeries(ending.overview.last_series);
}

async function poll() {
  // An answer that was on its way when the run ended must not replace the last word.
  watch.hasLastWord = false;
  const overview = await ask("overview").catch((error) => error);
  if (watch.hasLastWord) return;
  if (overview instanceof Error) return showFailure(overview);
  awaitEnding();
  showOverview(overview);
  await refreshSeries();
  const graph = await ask("graph").catch(() => null);
  if (watch.hasLastWord) return;
  if (graph) showGraph(graph);
  await refreshAgent();
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  const token = $("token").value.trim();
  $("token").value = "";
  // Tokens are ASCII, and a header could carry nothing else.
  if (!/^[ -~]+$/.test(token)) return askForToken(true);
  sessionStorage.setItem(TOKEN_KEY, token);
  watch.locked = false;
  $("login").hidden = true;
  announce("", "connecting");
};
$("node-filter").oninput = () => showNodes(watch.overview);
addEventListener("resize", () => {
  if (watch.overview) drawCurves(watch.overview);
  showAgent();
  showTrack();
});

for (;;) {
  const looking = !watch.locked && !document.hidden;
  if (looking) await poll().catch(reportError);
  await sleep(looking ? POLL_MS : POLL_MS / 10);
}
