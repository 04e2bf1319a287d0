// What MCP servers listed, against what the model was offered.
import { html } from "../vendor/preact.js";
import { count, dollars, number } from "../lib/format.js";
import { here } from "../lib/router.js";
import { Changed, namesLine } from "./changes.js";
import { Fold, Name } from "./common.js";

const labelOf = ({ name, version }) => [name, version].filter(Boolean).join(" ");

/** Choosing a server narrows the page to its tools. */
export const ServerTotals = ({ servers, chosen }) =>
  html`<div class="panel scroll">
    <table class="usage" aria-label="MCP servers">
      <thead>
        <tr>
          <th>MCP server</th>
          <th class="figure" title="Its tools that any call had, of those that it listed">Tools offered</th>
          <th class="figure optional">Called</th>
          <th class="figure optional">Failed</th>
          <th class="figure optional">Tokens (est.)</th>
          <th class="figure">Cost (est.)</th>
        </tr>
      </thead>
      <tbody>
        ${servers.map(
          ({ name, versions, listed, offered, called, failed, estimated_tokens: tokens, cost_usd: cost }) =>
            html`<tr key=${name}>
              <td class="wide wrap">
                <a
                  href=${here({ server: name === chosen ? null : name })}
                  aria-current=${name === chosen ? "true" : null}
                  ><${Name} name=${name}
                /></a>
                <span class="muted">${` ${versions.join(", ")}`}</span>
              </td>
              <td class="figure">${number(offered)} of ${number(listed)}</td>
              <td class="figure optional">${number(called)}</td>
              <td class="figure optional ${failed ? "toned bad" : "muted"}">${number(failed)}</td>
              <td class="figure optional">${number(tokens)}</td>
              <td class="figure">${dollars(cost)}</td>
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

/** What became of one server's tools on the way to one request. */
export function ServerOffer({ server }) {
  const { listed, offered, left_out: leftOut, ambiguous, altered } = server;
  const names = Object.entries(offered);
  const renamed = names.filter(([given, own]) => given !== own).map(([given, own]) => `${own} → ${given}`);
  const totals = `${number(names.length)} of ${count(listed, "tool")} offered`;
  return html`<section class="server">
    <${Fold} summary=${html`MCP server <strong>${labelOf(server)}</strong> <span class="muted">${totals}</span>`}>
      <div class="changes stack">
        ${namesLine("Left out", leftOut, "bad")} ${namesLine("Unsure", ambiguous, "warn")}
        ${namesLine("Renamed", renamed)} ${altered.map((tool) => html`<${Changed} label="Altered" tool=${tool} />`)}
        ${leftOut.length + ambiguous.length + renamed.length + altered.length === 0 && html`<p class="muted">Those that were offered are as it listed them.</p>`}
      </div>
    <//>
  </section>`;
}

/** Where the tool in question came from. If it never reached a request, the verdict's reason says what the server did. */
export function ServerSupply({ server }) {
  const { status, calls, offered_as: name } = server;
  const came = { offered: "came", ambiguous: "may have come" }[status];
  if (!came) return null;
  return html`<p>
    In ${count(calls, "call")}, <${Name} name=${name} /> ${came} from the MCP server
    <strong>${labelOf(server)}</strong>.
  </p>`;
}
