// A variant's tools and its tool choice.
import { html, useEffect, useState } from "../vendor/preact.js";
import { request, useApi } from "../lib/api.js";
import { contains, number } from "../lib/format.js";
import { Loaded, Notice, Remove } from "../parts/common.js";
import { Editor } from "../parts/editor.js";
import { jsonOrText, toolRow } from "./draft.js";
import { Field } from "./settings.js";

const MODES = { auto: "Auto: the model decides", required: "Required: any tool", none: "None: no tool" };
const SEARCH_FROM = 10;

function Choice({ variant: { choice, tools }, provider, update }) {
  const value = choice ? (choice.type === "tool" ? `tool:${choice.toolName}` : choice.type) : "";
  const options = Object.entries(MODES).filter(([mode]) => provider.choice_modes.includes(mode));
  if (provider.choice_modes.includes("tool"))
    options.push(...(tools ?? []).filter((tool) => tool.on).map(({ name }) => [`tool:${name}`, `Force ${name}`]));
  if (value && !options.some(([option]) => option === value))
    options.push([value, `${MODES[value] ?? `Force ${choice.toolName}`} (not available)`]);
  const choose = ({ target: { value } }) => {
    const picked = value.startsWith("tool:") ? { type: "tool", toolName: value.slice(5) } : { type: value };
    update({ choice: value ? { ...picked, parallel: choice?.parallel } : null });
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

/** Shows a tool in the provider's shape. The row changes only on an edit, so looking loses nothing. */
function ToolEditor({ tool, provider, onChange }) {
  const [opened] = useState(tool.text);
  const [typed, setTyped] = useState();
  const shaped = useApi("/api/replay/tools", { body: { provider: provider.name, text: opened } });
  const edit = (text) => {
    setTyped(text);
    onChange({ text });
  };
  const read = useApi(typed && "/api/replay/tools", { body: { provider: provider.name, text: typed }, delay: 200 });
  const name = !read.stale && read.data?.[0]?.name;
  useEffect(() => void (name && onChange({ name })), [name]);
  const answer = shaped.error ? { data: [{ shown: opened }] } : shaped;
  return html`<${Loaded} answer=${answer}>
    ${([first]) => html`<${Editor} label="${tool.name} as JSON" value=${typed ?? first?.shown ?? opened} onChange=${edit} />`}
  <//>`;
}

function ToolRow({ tool, provider, onChange, onRemove }) {
  const [open, setOpen] = useState(false);
  const parsed = jsonOrText(tool.text);
  return html`<li class=${tool.on ? "" : "off"}>
    <div class="row">
      <input
        type="checkbox"
        aria-label="Offer ${tool.name}"
        checked=${tool.on}
        onChange=${() => onChange({ on: !tool.on })}
      />
      <button
        class="plain row grow"
        aria-expanded=${open}
        aria-label="Edit ${tool.name}"
        onClick=${() => setOpen(!open)}
      >
        <code>${tool.name}</code><span class="muted clip">${String(parsed?.description ?? "")}</span>
      </button>
      <${Remove} label="Remove ${tool.name}" onClick=${onRemove} />
    </div>
    ${open && html`<${ToolEditor} key=${provider.name} tool=${tool} provider=${provider} onChange=${onChange} />`}
  </li>`;
}

function AddTools({ provider, suggestion, onAdd }) {
  const [name, setName] = useState(suggestion ?? "");
  const [pasted, setPasted] = useState(null);
  const [error, setError] = useState();
  const add = async (text) => {
    try {
      onAdd(await request("/api/replay/tools", { provider: provider.name, text: await text }));
      (setName(""), setPasted(null), setError());
    } catch (failure) {
      setError(failure.message);
    }
  };
  const addRecorded = (event) => {
    event.preventDefault();
    add(request(`/api/tools/${encodeURIComponent(name.trim())}`).then(({ document }) => document));
  };
  return html`<div class="stack">
    <form class="row" onSubmit=${addRecorded}>
      <input
        class="grow"
        list="tool-names"
        aria-label="Recorded tool"
        placeholder="A recorded tool's name"
        value=${name}
        onInput=${({ target }) => setName(target.value)}
      />
      <button disabled=${!name.trim()}>Add</button>
      <button type="button" aria-expanded=${pasted !== null} onClick=${() => setPasted(pasted === null ? "" : null)}>
        Paste JSON
      </button>
    </form>
    ${
      pasted !== null &&
      html` <${Editor} focus label="Tools to add" value=${pasted} onChange=${setPasted} />
        <div class="row">
          <span class="muted grow">One tool or a list, in any provider's shape or MCP's.</span>
          <button disabled=${!pasted.trim()} onClick=${() => add(pasted)}>Add pasted tools</button>
        </div>`
    }
    ${error && html`<${Notice} tone="bad">${error}<//>`}
  </div>`;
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
  const add = (added) => {
    const names = new Set(added.map((tool) => tool.name));
    edit((all) => [...all.filter((tool) => !names.has(tool.name)), ...added.map(toolRow)]);
    if (tools.length > SEARCH_FROM) setSearch(added.length === 1 ? added[0].name : "");
  };
  return html`<section class="stack">
    <header>
      <h2>
        Tools
        <span class="muted"
          >${variant.tools ? tools.length > 0 && `${number(tools.filter((tool) => tool.on).length)} of ${number(tools.length)} on` : "unknown"}</span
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
      html`<ul class="tool-list">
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
    <${AddTools}
      provider=${provider}
      suggestion=${tools.some(({ name }) => name === suggestion) ? "" : suggestion}
      onAdd=${add}
    />
    <${Choice} variant=${variant} provider=${provider} update=${update} />
  </section>`;
}
