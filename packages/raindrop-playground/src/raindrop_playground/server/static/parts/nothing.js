// What a list shows when it has no rows.
import { html } from "../vendor/preact.js";
import { command } from "../lib/commands.js";
import { Name, Notice } from "./common.js";
import { conditions } from "./filters.js";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

export const NoSuchTool = ({ similar, href }) =>
  html`<${Notice} tone="warn">
    No recorded call had or called a tool of this name.
    ${similar.length > 0 && html` Similar:${similar.map((name) => html` <a href=${href(name)}><${Name} name=${name} /></a>`)}`}
  <//>`;

export function Nothing({ query, status }) {
  if (Object.keys(conditions(query)).length > 0 || query.cursor || query.tool_name)
    return html`<p class="panel placeholder">
      Nothing matches. Filters match whole names, and search whole words. <a href=${location.pathname}>Clear them</a>
    </p>`;
  const token = LOOPBACK.includes(location.hostname)
    ? ""
    : '\nOTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20TOKEN"';
  const ways = {
    "Record a Python program, unchanged": command("run", status, "app.py"),
    "Or record from your own code": `raindrop.init(store=${JSON.stringify(status.location)})`,
    "Or record a program in any language": command("proxy", status, "-- node agent.js"),
    "Or send OpenTelemetry spans here": `OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}${token}`,
  };
  return html`<div class="panel welcome stack">
    <h1>No calls yet</h1>
    <p class="muted">They appear here as soon as they reach <code>${status.location}</code>.</p>
    ${
      status.writable &&
      Object.entries(ways).map(
        ([way, code]) =>
          html`<div class="field">
            <span>${way}</span>
            <pre class="well">${code}</pre>
          </div>`,
      )
    }
    <p>You can also <a href="/playground">start from nothing in the playground</a>.</p>
  </div>`;
}
