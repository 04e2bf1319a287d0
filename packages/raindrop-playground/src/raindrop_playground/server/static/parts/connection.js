// What to do when the server wants another token, or does not answer.
import { html, useState } from "../vendor/preact.js";
import { tryToken } from "../lib/api.js";
import { command } from "../lib/commands.js";
import { Notice } from "./common.js";

/** `refused` says that a token was given already: in the address, or at an earlier visit. */
export function Locked({ refused }) {
  const [failure, setFailure] = useState(refused && "This server does not accept the token that this page was given.");
  const unlock = async (event) => {
    event.preventDefault();
    const given = event.target.elements.token.value.trim();
    const accepted = await tryToken(URL.parse(given)?.searchParams.get("token") ?? given);
    if (!accepted) setFailure("That is not this server's token. Use the address that it printed last.");
  };
  return html`<div class="page">
    <form class="panel welcome stack" onSubmit=${unlock}>
      <h1>This page needs its token</h1>
      <p>
        Open the address that <code>raindrop ui</code> printed, or paste it here. The token changes at each start,
        unless <code>RAINDROP_UI_TOKEN</code> sets it.
      </p>
      <div class="row">
        <input
          class="grow"
          name="token"
          type="password"
          autocomplete="off"
          aria-label="Token"
          placeholder="Token or address"
        />
        <button class="primary">Open</button>
      </div>
      ${failure && html`<${Notice} tone="bad">${failure}<//>`}
    </form>
  </div>`;
}

export function Offline({ status }) {
  if (status.error.status) return html`<${Notice} tone="bad">The store cannot be read: ${status.error.message}<//>`;
  const port = `--port ${location.port || 80}`;
  // A server's address is shown without its password, so it would not work in a command.
  const start =
    status.location && !status.location.includes("://") ? command("ui", status, port) : `raindrop ui ${port}`;
  return html`<${Notice} tone="bad">
    The server has stopped. Start it again with <code>${start}</code>, and this page goes on where it is.
  <//>`;
}
