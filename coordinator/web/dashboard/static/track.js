// The series that need attention, and one series through time.

const TRACK_STEPS = 168;

function showAlerts({ alerts, open_alerts }) {
  $("attention").hidden = !alerts.length;
  const first = alerts.length < open_alerts ? `The newest ${alerts.length} of ` : "";
  fill($("attention-count"), `${first}${counted(open_alerts, "open alert")}`);
  const columns = [
    ["series", (alert) => agentButton(labelOf(alert))],
    ["flag", (alert) => element("span", { className: "badge flagged" }, alert.flag)],
    ["evidence", (alert) => alert.detail],
  ];
  fillTable($("alerts"), columns, alerts);
}

function showTrack() {
  const { name, track } = inspected;
  fill($("track-note"), track?.note ?? "");
  $("agent-track").hidden = !track?.times.length;
  if ($("agent-track").hidden) return;
  const { times, flagged, steps, columns } = track;
  const tones = { value: "read", filled: "filled", expected: "together", forecast: "ahead" };
  const digits = digitsFor(known(columns.expected)) - 1;
  drawChart($("agent-track"), {
    title: `In ${steps}`,
    rounds: times.map((seconds) => 1000 * seconds),
    series: Object.entries(tones).map(([column, tone]) => ({
      label: column === "value" ? "reading" : column,
      tone,
      values: columns[column],
      low: columns[`${column}_low`],
      high: columns[`${column}_high`],
    })),
    isTime: true,
    present: flagged.length - 1,
    shaded: flagged,
    subject: name,
    zoom: times.length > TRACK_STEPS ? [1000 * times.at(-TRACK_STEPS), 1000 * times.at(-1)] : null,
    format: (value) => number(value, digits),
    height: 220,
  });
}

$("alerts").onclick = ({ target }) => target.matches("button") && inspect(target.value);
