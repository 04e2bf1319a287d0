// Where a variant is sent, and with which parameters.
import { html, useState } from "../vendor/preact.js";
import { Fold } from "../parts/common.js";
import { Editor, JsonFault } from "../parts/editor.js";
import { jsonOrText, withProvider } from "./draft.js";

export const Field = ({ label, children }) => html`<label class="field"><span>${label}</span>${children}</label>`;

function Parameter({ name, value, onChange }) {
  const [text, setText] = useState(value === undefined ? "" : JSON.stringify(value));
  const edit = ({ target }) => {
    setText(target.value);
    onChange(target.value.trim() ? jsonOrText(target.value) : undefined);
  };
  return html`<${Field} label=${name}>
    <input value=${text} placeholder=${name === "stop_sequences" ? '["END"]' : "default"} onInput=${edit} />
    <${JsonFault} text=${text} />
  <//>`;
}

export function Settings({ variant, providers, provider, update }) {
  const text = (name, placeholder) =>
    html`<input
      value=${variant[name] ?? ""}
      placeholder=${placeholder}
      spellcheck=${false}
      onInput=${({ target }) => update({ [name]: target.value })}
    />`;
  const address = html`<div class="fields">
    <${Field} label="Base URL"
      >${text("base_url", provider.needs_base_url ? "http://localhost:8080/v1" : "the provider's own")}<//
    >
    <${Field} label="Key variable">${text("key_env", variant.base_url ? "no key is sent" : provider.key_env)}<//>
  </div>`;
  const set = Object.keys(variant.parameters).filter((name) => variant.parameters[name] !== undefined);
  const summary = [...set.map((name) => `${name} ${JSON.stringify(variant.parameters[name])}`), variant.base_url];
  const choose = ({ target }) => update(withProvider(variant, target.value));
  return html`<section class="stack">
    <div class="fields">
      <${Field} label="Provider">
        <select aria-label="Provider" value=${variant.provider} onChange=${choose}>
          ${providers.map(({ name, label }) => html`<option value=${name}>${label}</option>`)}
        </select>
      <//>
      <${Field} label="Model">${text("model", "the model's name")}<//>
    </div>
    ${provider.needs_base_url && address}
    <${Fold} summary=${html`Parameters <span class="muted">${summary.filter(Boolean).join(" · ")}</span>`}>
      <div class="stack">
        <div class="fields four">
          ${[...new Set([...provider.parameters, ...set])].map(
            (name) =>
              html`<${Parameter}
                key=${name}
                name=${name}
                value=${variant.parameters[name]}
                onChange=${(value) => update({ parameters: { ...variant.parameters, [name]: value } })}
              />`,
          )}
        </div>
        ${!provider.needs_base_url && address}
        <label class="row top">
          <input
            type="checkbox"
            checked=${variant.repair}
            onChange=${({ target }) => update({ repair: target.checked })}
          />
          Repair tools that this provider would refuse
        </label>
        <div class="field">
          <span>Other body fields, as a JSON object; null removes a field</span>
          <${Editor} label="Other body fields" value=${variant.extra} onChange=${(extra) => update({ extra })} />
        </div>
      </div>
    <//>
  </section>`;
}
