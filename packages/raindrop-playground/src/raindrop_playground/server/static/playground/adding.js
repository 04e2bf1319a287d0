// Adds tools to a variant: a recorded one by its name, or any that are pasted.
import { html, useState } from "../vendor/preact.js";
import { request } from "../lib/api.js";
import { count } from "../lib/format.js";
import { Notice } from "../parts/common.js";
import { Editor } from "../parts/editor.js";

function Report({ report: { error, added, replacedNames, leftOut } }) {
  if (error) return html`<${Notice} tone="bad">Nothing was added: ${error}<//>`;
  return html`
    ${replacedNames.length > 0 && html`<${Notice}>Replaced ${replacedNames.join(", ")}.<//>`}
    ${
      leftOut.length > 0 &&
      html`<div class="notice warn" role="alert">
        <strong>Added ${count(added, "tool")}, and left out ${leftOut.length}</strong>
        <ul>
          ${leftOut.map((line) => html`<li>${line}</li>`)}
        </ul>
      </div>`
    }
  `;
}

export function AddTools({ suggestion, onAdd }) {
  const [name, setName] = useState(suggestion ?? "");
  const [pasted, setPasted] = useState(null);
  const [report, setReport] = useState();
  const add = async (text) => {
    try {
      const { tools, left_out: leftOut } = await request("/api/replay/tools", { text: await text });
      setReport({ added: tools.length, replacedNames: tools.length ? onAdd(tools) : [], leftOut });
      setName("");
      if (!leftOut.length) setPasted(null); // Otherwise the text stays, to be mended.
    } catch (failure) {
      setReport({ error: failure.message });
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
    ${report && html`<${Report} report=${report} />`}
  </div>`;
}
