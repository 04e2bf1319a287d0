// One model call: what it proves about the tool in question, its tools, and its messages.
import { html } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { cost, duration, number } from "../lib/format.js";
import { link, setQuery, whyLink } from "../lib/router.js";
import { Answer } from "./answer.js";
import { Changes, isSame } from "./changes.js";
import { Facts, Fold, Loaded, Notice, prose, Remove } from "./common.js";
import { Definitions } from "./definitions.js";
import { Expectation } from "./expectation.js";
import { Messages, Text } from "./messages.js";
import { Outcome } from "./outcomes.js";
import { Replays } from "./replays.js";
import { ServerOffer } from "./servers.js";
import { CaptureBadge, Mark, toolCount, MARKS } from "./verdicts.js";

export const Attributes = ({ attributes }) =>
  html`<dl class="attributes">
    ${Object.entries(attributes).map(
      ([name, value]) =>
        html`<dt><code>${name}</code></dt>
          <dd><${Text} code value=${value} /></dd>`,
    )}
  </dl>`;

function choiceText({ type, toolName, allowed, parallel }) {
  const limits = [Array.isArray(allowed) && `among ${allowed.join(", ")}`, parallel === false && "one at a time"];
  return [type === "tool" ? `forced ${toolName}` : type, ...limits].filter(Boolean).join(", ");
}

function Since({ call: { changes, previous, replay_of }, tool }) {
  const earlier = html`<a href=${link(`/calls/${previous}`, { tool })}
    >${replay_of ? "its source" : "the agent's previous call"}</a
  >`;
  if (isSame(changes)) return html`<p class="muted">The same as in ${earlier}.</p>`;
  return html`<div class="since">
    <p class="muted">Since ${earlier}</p>
    <${Changes} diff=${changes} />
  </div>`;
}

function Body({ call, tool, writable, verdictOf }) {
  const tokens = call.tool_tokens?.reduce((sum, each) => sum + each, 0);
  const messages = [...(call.system.length ? [{ role: "system", parts: call.system }] : []), ...call.messages];
  const markable = writable && call.replay_of == null; // Trials take only recorded calls.
  return html`
    <${Answer} call=${call}>${markable && html`<${Expectation} call=${call} tool=${tool} />`}<//>
    <section class="stack">
      <header class="wrapping">
        <h2 class="row">
          ${call.tools ? toolCount(call.tools).replace("no", "No") : "Tools"} <${CaptureBadge} call=${call} />
        </h2>
        <${Facts}
          facts=${{ Choice: call.choice && choiceText(call.choice), "Estimated tokens": tokens > 0 && number(tokens) }}
        />
      </header>
      ${!call.tools && html`<p class="muted">The list could not be seen, which does not mean that it was empty.</p>`}
      ${call.changes && html`<${Since} call=${call} tool=${tool} />`}
      ${call.tools?.length > 0 && html`<${Definitions} call=${call} asked=${tool} verdictOf=${verdictOf} />`}
    </section>
    ${call.servers.map((server) => html`<${ServerOffer} server=${server} />`)}
    <section class="messages" tabindex="0" aria-label="Messages">
      <header><h2 title="Shortcut: m">Messages</h2></header>
      ${messages.length ? html`<${Messages} messages=${messages} />` : html`<p class="muted">None were recorded.</p>`}
    </section>
    ${call.replays.length > 0 && html`<${Replays} call=${call} tool=${tool} />`}
    <section>
      <${Fold} summary="Attributes"><${Attributes} attributes=${call.attributes} /><//>
    </section>
  `;
}

export function CallPanel({ call, step, tool, judged, writable, verdictOf }) {
  const answer = useApi(`/api/calls/${call.trace_id}:${call.id}`, { live: true });
  const { tone, sentence } = MARKS[judged?.verdict] ?? {};
  const cached = call.cache_read_tokens ? ` (${number(call.cache_read_tokens)} cached)` : "";
  const tokens =
    call.input_tokens != null && `${number(call.input_tokens)} in${cached}, ${number(call.output_tokens ?? 0)} out`;
  return html`
    <section class="stack">
      <header>
        <h2 class="row title">
          <span class="step model">${step}</span><span class="clip">${call.model ?? "Model call"}</span
          ><${Outcome} call=${call} />
        </h2>
        <a class="button primary" href=${link("/playground", { call: `${call.trace_id}:${call.id}`, tool })}
          >Open in playground</a
        >
      </header>
      <${Facts}
        facts=${{ Agent: call.agent, Release: call.release, Provider: call.provider, Took: duration(call.seconds * 1000), Tokens: tokens, Cost: tokens && cost(call), Call: html`<code>${call.id}</code>` }}
      />
      ${
        judged &&
        html`<div class="notice finding row ${tone}" role="status">
          <${Mark} verdict=${judged.verdict} />
          <span class="grow"
            ><code class="strong">${tool}</code> ${sentence}${judged.reason ? prose(`: ${judged.reason}.`) : "."}</span
          >
          <a href=${whyLink(tool)}>All calls</a>
          <${Remove} label="Stop following ${tool}" onClick=${() => setQuery({ tool: null })} />
        </div>`
      }
      ${call.error != null && html`<${Notice} tone="bad">${call.error || "The call failed."}<//>`}
    </section>
    <${Loaded} answer=${answer}
      >${(detail) => html`<${Body} call=${detail} tool=${tool} writable=${writable} verdictOf=${verdictOf} />`}<//
    >
  `;
}
