// Tools against a trace's model calls. Rows where something happened come first.
import { html, useState } from "../vendor/preact.js";
import { contains, number } from "../lib/format.js";
import { here, navigate, setQuery } from "../lib/router.js";
import { Name, useReveal } from "./common.js";
import { useRoving } from "./roving.js";
import { Mark, Verdict, MARKS } from "./verdicts.js";

const SHOWN_ROWS = 12;
const SHOWN_STEPS = 40;
const CALLED = ["called", "failed", "never_offered"];

// Called, then offered unlike the rest, then one of the crowd.
function ranked(rows) {
  const alike = new Map();
  for (const [, cells] of rows) alike.set(cells.join(), (alike.get(cells.join()) ?? 0) + 1);
  const rank = ([, cells]) => (cells.some((mark) => CALLED.includes(mark)) ? 0 : alike.get(cells.join()));
  return rows
    .map((row) => [rank(row), row])
    .sort((a, b) => a[0] - b[0])
    .map(([, row]) => row);
}

export function Grid({ grid, steps, selected, tool, verdicts }) {
  const [all, setAll] = useState(false);
  const [search, setSearch] = useState("");
  const box = useReveal("thead .current", selected.id);
  useRoving(box);
  const asked =
    tool && steps.every(({ id }) => verdicts[id]) ? [[tool, steps.map(({ id }) => verdicts[id].verdict)]] : [];
  const others = [...grid].filter(([name]) => contains(name, search));
  const rows = ranked(others);
  // The tool in question keeps its place if it is in view, so that a click does not move it.
  if (!rows.slice(0, all ? undefined : SHOWN_ROWS).some(([name]) => name === tool)) rows.unshift(...asked);
  const shown = all ? rows : rows.slice(0, SHOWN_ROWS);
  const first = Math.floor(Math.max(0, steps.indexOf(selected)) / SHOWN_STEPS) * SHOWN_STEPS;
  const columns = steps.slice(first, first + SHOWN_STEPS);
  const used = new Set(shown.flatMap(([, cells]) => cells));
  const ask = (event) => {
    event.preventDefault();
    setQuery({ tool: search.trim() });
    setSearch("");
  };
  return html`<section class="panel stack steps">
    <header>
      <h2>Tools by step</h2>
      ${first > 0 && html`<a href=${here({ span: steps[first - 1].id })}>Earlier</a>`}
      ${steps[first + SHOWN_STEPS] && html`<a href=${here({ span: steps[first + SHOWN_STEPS].id })}>Later</a>`}
      <form onSubmit=${ask}>
        <input
          type="search"
          list="tool-names"
          aria-label="Find a tool in this trace"
          placeholder="Find a tool"
          value=${search}
          onInput=${({ target }) => setSearch(target.value)}
        />
      </form>
    </header>
    ${
      shown.length === 0
        ? html`<p class="muted">
            ${search ? "No list in this trace has such a tool. Press Enter to see what that proves." : "No tools were recorded in this trace."}
          </p>`
        : html`<div class="scroll" ref=${box}>
            <table class="grid" aria-label="Tools by step">
              <thead>
                <tr>
                  <td />
                  ${columns.map((span, index) => html`<th class=${span === selected ? "current" : ""}><a tabindex="-1" href=${here({ span: span.id })} aria-label="Step ${first + index + 1}">${first + index + 1}</a></th>`)}
                  <td class="wide" />
                </tr>
              </thead>
              <tbody>
                ${shown.map(
                  ([name, cells]) =>
                    html`<tr key=${name} data-item class=${name === tool ? "asked" : ""}>
                      <th scope="row">
                        <a href=${here({ tool: name === tool ? null : name })}><${Name} name=${name} /></a>
                      </th>
                      ${columns.map((span, index) => {
                        const { label } = MARKS[cells[first + index]];
                        return html`<td
                          class=${span === selected ? "cell current" : "cell"}
                          title=${label}
                          aria-label=${label}
                          onClick=${() => navigate(here({ span: span.id, tool: name }))}
                        >
                          <${Mark} verdict=${cells[first + index]} />
                        </td>`;
                      })}
                      <td />
                    </tr>`,
                )}
              </tbody>
            </table>
          </div>`
    }
    <div class="row wrapping legend">
      ${Object.keys(MARKS)
        .filter((verdict) => used.has(verdict))
        .map((verdict) => html`<${Verdict} verdict=${verdict} />`)}
      <span class="grow" />
      ${rows.length > SHOWN_ROWS && html`<button class="link" onClick=${() => setAll(!all)}>${all ? "Show fewer" : `Show all ${number(others.length)}`}</button>`}
    </div>
  </section>`;
}
