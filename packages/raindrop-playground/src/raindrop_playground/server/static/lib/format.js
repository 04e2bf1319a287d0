const grouped = new Intl.NumberFormat();
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const cents = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD" });
const fractions = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD", maximumSignificantDigits: 2 });

export const number = (value) => (value == null ? "" : grouped.format(value));
export const compact = (value) => short.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const contains = (text, part) => (text ?? "").toLowerCase().includes(part.trim().toLowerCase());

/** One call may cost far less than a cent. An unknown price must not look like a low one. */
export function dollars(value) {
  if (value == null) return "unknown";
  return (value > 0 && value < 0.01 ? fractions : cents).format(value);
}

/** What something cost. A total leaves out the calls whose price is unknown, and is then only a lower bound. */
export const cost = ({ cost_usd: value, unpriced_calls, unpriced_requests }) =>
  `${value != null && (unpriced_calls || unpriced_requests) ? "≥ " : ""}${dollars(value)}`;

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 1) return "<1%";
  return share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}
