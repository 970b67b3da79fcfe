// Asking the coordinator, making elements, and writing numbers.
// page.py joins the scripts into one module. Names reach the page only as text nodes.

const TOKEN_KEY = "colme-token";
const REQUEST_MS = 10_000;

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The coordinator answered, and said no. */
class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function ask(route, query = {}, timeout = REQUEST_MS) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(timeout),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).error);
  return response.status === 204 ? null : response.json();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves what has not changed alone, so that a poll takes no selection or focus away. */
function fill(parent, ...children) {
  const wanted = element("div", {}, ...children).childNodes;
  const kept = parent.childNodes;
  [...wanted].forEach((child, place) => {
    if (!kept[place]) parent.append(child);
    else if (kept[place].isEqualNode(child)) return;
    else if (kept[place].cloneNode().isEqualNode(child.cloneNode()))
      fill(kept[place], ...child.childNodes);
    else kept[place].replaceWith(child);
  });
  while (kept.length > children.length) parent.lastChild.remove();
}

/** Each column is [heading, a function from a row to its cell, class]. */
function fillTable(table, columns, rows) {
  const line = (tag, content) =>
    element(
      "tr",
      {},
      ...columns.map((column) => element(tag, { className: column[2] ?? "" }, content(column))),
    );
  table.hidden = !rows.length;
  fill(
    table,
    element(
      "thead",
      {},
      line("th", ([heading]) => heading),
    ),
    element("tbody", {}, ...rows.map((row) => line("td", ([, cell]) => cell(row)))),
  );
}

const key = (tone, text) => element("span", { className: `key ${tone}` }, text);
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${number(100 * share, 3)}%`;
const known = (values) => values.filter((value) => value !== null);

function number(value, digits = 4) {
  if (value === null) return "?";
  const rounded = Number(value.toPrecision(digits));
  const extreme = rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e12);
  return extreme ? rounded.toExponential() : String(rounded);
}

/** Enough digits to show how these values differ, even if they are all near a billion. */
function digitsFor(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (!(high > low)) return 4;
  const shared = Math.floor(Math.log10(Math.max(-low, high) / (high - low)));
  return Math.min(4 + Math.max(shared, 0), 15);
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return `${number(Math.round(count) / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  const [s, minutes, hours] = [seconds, seconds / 60, seconds / 3600].map(Math.floor);
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${s % 60} s` : `${s} s`;
}
