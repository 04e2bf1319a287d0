// The OpenAPI description, rendered here because the usual viewers load from a CDN.
import { html } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { Badge, Fold, Loaded, prose, useTitle } from "../parts/common.js";
import { Text } from "../parts/messages.js";

function typeOf(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf)
    return schema.anyOf
      .map(typeOf)
      .filter((type) => type !== "null")
      .join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  return schema.type === "array" ? `${typeOf(schema.items)}[]` : (schema.type ?? "any");
}

function Operation({ method, path, operation: { description, parameters = [], requestBody, responses } }) {
  const shape = (holder) =>
    Object.entries(holder?.content ?? {})
      .map(([type, { schema }]) => (schema?.$ref ? typeOf(schema) : type))
      .join(" or ");
  const returned = shape(responses[200] ?? responses[201]);
  return html`<section class="stack">
    <h2 class="row">
      <${Badge} tone=${method === "get" ? "info" : "warn"}>${method.toUpperCase()}<//><code>${path}</code>
    </h2>
    <p>${prose(description)}</p>
    <p class="muted">${requestBody && `Takes ${shape(requestBody)}. `}${returned && `Returns ${returned}.`}</p>
    ${
      parameters.length > 0 &&
      html`<${Fold}
        summary=${html`Parameters <span class="muted">${parameters.map(({ name }) => name).join(", ")}</span>`}
      >
        <table>
          ${parameters.map(
            ({ name, schema, description }) =>
              html`<tr>
                <td><code>${name}</code></td>
                <td class="muted">${typeOf(schema)}</td>
                <td class="wide wrap">${prose(description)}</td>
              </tr>`,
          )}
        </table>
      <//>`
    }
  </section>`;
}

export function Docs() {
  useTitle("API");
  return html`<${Loaded} answer=${useApi("/openapi.json")}>
    ${({ info, paths, components }) =>
      html`<div class="page reading">
        <header class="page-head">
          <h1 class="grow">${info.title}</h1>
          <a href="/openapi.json" target="_blank">openapi.json</a>
        </header>
        <p>${prose(info.description)}</p>
        <div class="panel">
          ${Object.entries(paths).flatMap(([path, methods]) =>
            Object.entries(methods).map(
              ([method, operation]) => html`<${Operation} method=${method} path=${path} operation=${operation} />`,
            ),
          )}
          <section class="stack">
            <h2>Schemas</h2>
            ${Object.entries(components.schemas ?? {}).map(
              ([name, schema]) =>
                html`<${Fold} summary=${name}
                  ><div class="well"><${Text} code value=${schema} /></div
                ><//>`,
            )}
          </section>
        </div>
      </div>`}
  <//>`;
}
