// What each tool costs, against how often it is called.
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { compact, count, dollars } from "../lib/format.js";

const PLOT = { height: 230, left: 52, right: 16, top: 36, bottom: 40 };
const LETTER_WIDTH = 6.7;
const MEASURES = {
  cost_usd: { noun: "dollars", spell: dollars },
  estimated_tokens: { noun: "tokens", spell: compact },
};

export const tone = (tool) => (tool.failed ? "bad" : tool.called ? "good" : "warn");

/** A logarithmic axis, with a place for zero if a value needs it, and the ticks that fit its range. */
function axis(values, from, to) {
  const most = 1.25 * (Math.max(...values, 0) || 1);
  const low = Math.floor(Math.log10(Math.min(most, ...values.filter(Boolean))));
  const decades = Math.log10(most) - low || 1;
  const steps = Math.abs(to - from) / decades > 130 ? [1, 2, 5] : [1];
  const gap = values.includes(0) ? 0.25 : 0;
  const at = (value) => from + (to - from) * (value ? gap + ((1 - gap) * (Math.log10(value) - low)) / decades : 0);
  const ticks = Array.from({ length: Math.ceil(decades) }, (_, power) =>
    steps.map((step) => step * 10 ** (low + power)),
  );
  return { at, ticks: [...(gap ? [0] : []), ...ticks.flat().filter((tick) => tick <= most)] };
}

/** The ticks of a horizontal axis whose labels stay clear of each other. */
function spaced({ at, ticks }, spell) {
  const kept = [];
  for (const tick of ticks)
    if (!kept.length || at(tick) - at(kept.at(-1)) > LETTER_WIDTH * (spell(tick).length + 2)) kept.push(tick);
  return kept;
}

/** Names the costliest points, as far as their labels stay clear of each other and of other points. */
function labels(points, width) {
  const placed = [];
  for (const { tool, x, y } of points.slice(0, 40)) {
    const length = LETTER_WIDTH * tool.name.length;
    const left = Math.max(PLOT.left, Math.min(x - length / 2, width - length));
    const meets = (other, from, to) => Math.abs(other - (y - 14)) < 12 && from < left + length + 8 && to > left - 8;
    const crowded =
      placed.some((other) => meets(other.y - 14, other.left, other.left + other.length)) ||
      points.some((other) => meets(other.y, other.x, other.x));
    if (!crowded && left + length <= width && placed.length < 10) placed.push({ name: tool.name, left, length, x, y });
  }
  return placed;
}

/** `measure` is the field of a tool that stands for its cost. */
export function Chart({ tools, measure, href }) {
  const { noun, spell } = MEASURES[measure];
  const box = useRef();
  const [width, setWidth] = useState(800);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const floor = PLOT.height - PLOT.bottom;
  const x = axis(
    tools.map((tool) => tool[measure] ?? 0),
    PLOT.left + 12,
    width - PLOT.right,
  );
  const y = axis([0, 4, ...tools.map((tool) => tool.called)], floor, PLOT.top);
  const points = tools.map((tool) => ({ tool, x: x.at(tool[measure]), y: y.at(tool.called) }));
  return html`<div ref=${box}>
    <svg
      class="chart"
      width="100%"
      height=${PLOT.height}
      role="group"
      aria-label="Estimated ${noun} spent on each tool, against the times it was called"
    >
      ${y.ticks.map(
        (tick) =>
          html` <line x1=${PLOT.left} x2=${width} y1=${y.at(tick)} y2=${y.at(tick)} />
            <text x=${PLOT.left - 10} y=${y.at(tick) + 4} text-anchor="end">${tick ? compact(tick) : "never"}</text>`,
      )}
      ${spaced(x, spell).map((tick) => html`<text x=${x.at(tick)} y=${floor + 20} text-anchor="middle">${spell(tick)}</text>`)}
      <text x="0" y="10">Times called</text>
      <text x=${width} y=${PLOT.height - 3} text-anchor="end">Estimated ${noun} spent on offering it</text>
      ${points.map(
        ({ tool, x, y }) =>
          html`<a href=${href(tool)} tabindex="-1">
            <circle class=${tone(tool)} cx=${x} cy=${y} r="4">
              <title>${`${tool.name}: about ${spell(tool[measure] ?? 0)}, called ${count(tool.called, "time")}`}</title>
            </circle>
          </a>`,
      )}
      ${labels(points, width).map(({ name, left, x, y }) => html`<line class="leader" x1=${x} x2=${x} y1=${y - 4} y2=${y - 10} /><text class="label" x=${left} y=${y - 13}>${name}</text>`)}
    </svg>
  </div>`;
}
