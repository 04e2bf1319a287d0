// A variant's tools and its tool choice.
import { html, useEffect, useRef, useState } from "../vendor/preact.js";
import { request, useApi } from "../lib/api.js";
import { contains, number } from "../lib/format.js";
import { Loaded, Name, Notice, Remove } from "../parts/common.js";
import { Editor } from "../parts/editor.js";
import { useRoving } from "../parts/roving.js";
import { AddTools } from "./adding.js";
import { currentChoice, jsonOrText, offered, toolRow } from "./draft.js";
import { Field } from "./settings.js";

const MODES = { auto: "Auto: the model decides", required: "Required: any tool", none: "None: no tool" };
const SEARCH_FROM = 10;

function Choice({ variant, provider, update }) {
  const choice = currentChoice(variant);
  const value = choice?.type === "tool" ? `tool:${choice.toolName}` : (choice?.type ?? "");
  const options = Object.entries(MODES).filter(([mode]) => provider.choice_modes.includes(mode));
  if (provider.choice_modes.includes("tool"))
    options.push(...offered(variant).map(({ name }) => [`tool:${name}`, `Force ${name}`]));
  if (value && !options.some(([option]) => option === value))
    options.push([value, `${MODES[value] ?? `Force ${choice.toolName}`} (not available)`]);
  const choose = ({ target: { value } }) => {
    const picked = value.startsWith("tool:") ? { type: "tool", toolName: value.slice(5) } : { type: value };
    update({
      choice: value ? { ...picked, parallel: choice?.parallel } : null,
      tools: variant.tools && variant.tools.map((tool) => ({ ...tool, chosenAs: tool.name })),
    });
  };
  return html`<${Field}
    label=${choice?.allowed ? `Tool choice, limited to ${choice.allowed.join(", ")}` : "Tool choice"}
  >
    <select aria-label="Tool choice" value=${value} onChange=${choose}>
      <option value="">Not set</option>
      ${options.map(([option, label]) => html`<option value=${option}>${label}</option>`)}
    </select>
  <//>`;
}

/** Shows a tool in the provider's shape. An edit that has not been applied stays in the shape that it was typed in. */
function ToolEditor({ tool, provider, onChange }) {
  const resumed = tool.edit && (tool.edit.provider === provider.name || tool.edit.pending || tool.edit.error);
  const start = resumed ? tool.edit : { provider: provider.name, text: tool.text };
  const shaped = useApi(!resumed && "/api/replay/tool", { body: start });
  const type = (edited) => onChange({ edit: { provider: start.provider, text: start.text, edited, pending: true } });
  const shown = resumed ? tool.edit.edited : shaped.error ? tool.text : shaped.data?.shown;
  return html`<${Loaded} answer=${{ data: shown !== undefined }}>
    ${() => html`<${Editor} label="${tool.name} as JSON" value=${shown} onChange=${type} />`}
  <//>`;
}

/** Has the server apply each pending edit to its tool. An answer is dropped if more was typed meanwhile. */
function useEdits(tools, edit) {
  const waiting = tools.find((tool) => tool.edit?.pending)?.edit;
  useEffect(() => {
    if (!waiting) return;
    const { pending, ...typed } = waiting;
    const settle = (changes) =>
      edit((all) => all.map((tool) => (tool.edit === waiting ? { ...tool, ...changes } : tool)));
    request("/api/replay/tool", typed).then(
      ({ name, text }) => settle({ name, text, edit: typed }),
      (error) => settle({ edit: { ...typed, error: error.message } }),
    );
  }, [waiting]);
}

function ToolRow({ tool, provider, onChange, onRemove }) {
  const [open, setOpen] = useState(Boolean(tool.edit?.error));
  const parsed = jsonOrText(tool.text);
  return html`<li data-item class=${tool.on ? "" : "off"}>
    <div class="row">
      <input
        type="checkbox"
        aria-label="Offer ${tool.name}"
        checked=${tool.on}
        onChange=${() => onChange({ on: !tool.on })}
      />
      <button
        class="plain tool-line grow"
        aria-expanded=${open}
        aria-label="Edit ${tool.name}"
        onClick=${() => setOpen(!open)}
      >
        <${Name} name=${tool.name} /><span class="muted clip">${String(parsed?.description ?? "")}</span>
      </button>
      <${Remove} label="Remove ${tool.name}" onClick=${onRemove} />
    </div>
    ${open && html`<${ToolEditor} key=${provider.name} tool=${tool} provider=${provider} onChange=${onChange} />`}
  </li>`;
}

// Remote servers are tools that all have one name, which providers allow.
const isFunction = (tool) => jsonOrText(tool.text).type === "function";

function repeatedNames(variant) {
  const groups = Map.groupBy(offered(variant), (tool) => tool.name);
  return [...groups].filter(([, tools]) => tools.length > 1 && tools.some(isFunction));
}

export function Tools({ variant, provider, suggestion, update }) {
  const [search, setSearch] = useState("");
  const tools = variant.tools ?? [];
  const shown = tools.filter((tool) => contains(tool.name, search));
  const edit = (change) => update((now) => ({ tools: change(now.tools ?? []) }));
  const change = (rows, changes) => {
    const keys = new Set(rows.map((row) => row.key));
    edit((all) => all.map((tool) => (keys.has(tool.key) ? { ...tool, ...changes } : tool)));
  };
  useEdits(tools, edit);
  const list = useRef();
  useRoving(list);

  /** A function takes the place of the one that has its name. Returns the names of those that were replaced. */
  const add = (added) => {
    const rows = [...tools];
    const replacedNames = [];
    for (const tool of added) {
      const at = isFunction(tool) ? rows.findIndex(({ name }) => name === tool.name) : -1;
      if (at < 0) rows.push(toolRow(tool));
      else {
        rows[at] = { ...toolRow(tool), chosenAs: rows[at].chosenAs, recordedAs: rows[at].recordedAs };
        replacedNames.push(tool.name);
      }
    }
    update({ tools: rows });
    if (tools.length > SEARCH_FROM) setSearch(added.length === 1 ? added[0].name : "");
    return replacedNames;
  };
  return html`<section class="stack">
    <header>
      <h2>
        Tools
        <span class="muted"
          >${variant.tools ? tools.length > 0 && `${number(offered(variant).length)} of ${number(tools.length)} on` : "unknown"}</span
        >
      </h2>
      ${!variant.tools && html`<button class="link" onClick=${() => update({ tools: [] })}>Offer no tools</button>`}
      ${
        shown.length > 1 &&
        html` <button class="link" onClick=${() => change(shown, { on: true })}>All on</button>
          <button class="link" onClick=${() => change(shown, { on: false })}>All off</button>`
      }
    </header>
    ${
      (tools.length > SEARCH_FROM || search) &&
      html`<input
        type="search"
        aria-label="Search tools"
        placeholder="Search tools"
        value=${search}
        onInput=${({ target }) => setSearch(target.value)}
      />`
    }
    ${
      shown.length > 0 &&
      html`<ul class="tool-list" ref=${list}>
        ${shown.map(
          (tool) =>
            html`<${ToolRow}
              key=${tool.key}
              tool=${tool}
              provider=${provider}
              onChange=${(changes) => change([tool], changes)}
              onRemove=${() => edit((all) => all.filter(({ key }) => key !== tool.key))}
            />`,
        )}
      </ul>`
    }
    ${repeatedNames(variant).map(([name, { length }]) => html`<${Notice} tone="warn">${length} tools are named <code>${name}</code>. Rename one, or switch it off.<//>`)}
    <${AddTools} suggestion=${tools.some(({ name }) => name === suggestion) ? "" : suggestion} onAdd=${add} />
    <${Choice} variant=${variant} provider=${provider} update=${update} />
  </section>`;
}
