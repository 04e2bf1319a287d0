// The tools that one call had. A long list shows its start, with the tools that matter first.
import { html, useRef, useState } from "../vendor/preact.js";
import { contains, count, number, pretty } from "../lib/format.js";
import { whyLink } from "../lib/router.js";
import { Badge, Fold, Name } from "./common.js";
import { Text } from "./messages.js";
import { useRoving } from "./roving.js";
import { Mark, MARKS } from "./verdicts.js";

const SHOWN_TOOLS = 8;

function Definition({ tool, verdict, tokens }) {
  const summary = html`<${Mark} verdict=${verdict} />
    <span class="tool-line grow">
      <${Name} name=${tool.namespace ? `${tool.namespace}.${tool.name}` : tool.name} />
      <span class="unseen">${MARKS[verdict].label}</span>
      ${tool.type !== "function" && html`<${Badge}>provider's<//>`}${tool.deferLoading && html`<${Badge} tone="warn">deferred<//>`}
      <span class="muted clip">${pretty(tool.description)}</span>
    </span>
    <span class="muted figure" title="Estimated tokens">~${number(tokens)}</span>`;
  return html`<li data-item>
    <${Fold} summary=${summary}>
      <div class="well"><${Text} code value=${tool} /></div>
      <a href=${whyLink(tool.name)}>This tool in all calls</a>
    <//>
  </li>`;
}

/** `asked` is the name of the tool in question, if there is one. */
export function Definitions({ call, asked, verdictOf }) {
  const [search, setSearch] = useState("");
  const [all, setAll] = useState(false);
  const list = useRef();
  useRoving(list);
  const rank = ({ tool: { name } }) => 4 * contains(name, search) + 2 * call.called.includes(name) + (name === asked);
  const rows = call.definitions
    .map((tool, index) => ({ tool, index }))
    .filter(({ tool }) => contains(tool.name, search) || contains(pretty(tool.description), search))
    .sort((a, b) => rank(b) - rank(a));
  return html`
    ${
      call.definitions.length > SHOWN_TOOLS &&
      html`<input
        type="search"
        aria-label="Search this call's tools"
        placeholder="Search ${count(call.definitions.length, "name")} and descriptions"
        value=${search}
        onInput=${({ target }) => setSearch(target.value)}
      />`
    }
    ${
      rows.length === 0
        ? html`<p class="muted">No name or description in this list contains that.</p>`
        : html`<ul class="tool-list definitions" ref=${list}>
            ${rows
              .slice(0, all ? undefined : SHOWN_TOOLS)
              .map(
                ({ tool, index }) =>
                  html`<${Definition}
                    key=${index}
                    tool=${tool}
                    verdict=${verdictOf(tool.name)}
                    tokens=${call.tool_tokens[index]}
                  />`,
              )}
          </ul>`
    }
    ${rows.length > SHOWN_TOOLS && html`<button class="link" onClick=${() => setAll(!all)}>${all ? "Show fewer" : `Show all ${count(rows.length, "tool")}`}</button>`}
  `;
}
