// What a variant would send, and what the user should know first.
import { html } from "../vendor/preact.js";
import { Fold, Notice } from "../parts/common.js";
import { Text } from "../parts/messages.js";

const SHOWN_LOSSES = 4;

export function Preview({ answer: { data, error }, variant, update }) {
  if (error) return html`<${Notice} tone="bad">${error.message}<//>`;
  if (!data) return null;
  const notices = (tone, lines) => lines.map((line) => html`<${Notice} tone=${tone}>${line}<//>`);
  const more = data.losses.slice(SHOWN_LOSSES);
  return html`
    ${notices(variant.model ? "bad" : "", data.refusals)} ${notices("warn", data.warnings)}
    ${
      data.losses.length > 0 &&
      html`<div class="notice warn losses">
        <strong>Changed or lost in conversion</strong>
        <ul>
          ${data.losses.slice(0, SHOWN_LOSSES).map((line) => html`<li>${line}</li>`)}
        </ul>
        ${
          more.length > 0 &&
          html`<${Fold} summary="${more.length} more"
            ><ul>
              ${more.map((line) => html`<li>${line}</li>`)}
            </ul><//
          >`
        }
      </div>`
    }
    ${
      data.side_effects.length > 0 &&
      html`<label class="row top">
        <input
          type="checkbox"
          checked=${variant.allow_side_effects}
          onChange=${({ target }) => update({ allow_side_effects: target.checked })}
        />
        <span>Allow side effects: ${data.side_effects.join("; ")}</span>
      </label>`
    }
    ${
      data.body &&
      html`<${Fold}
        summary=${html`Request <span class="muted">${[!data.edited && "as recorded", data.url && `to ${data.url}`].filter(Boolean).join(", ")}</span>`}
      >
        <div class="well"><${Text} code value=${data.body} /></div>
      <//>`
    }
  `;
}
