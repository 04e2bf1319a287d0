import { html, render, useEffect, useErrorBoundary, useState } from "./vendor/preact.js";
import { setToken, useApi, useStatus } from "./lib/api.js";
import { currentQuery, navigate, setQuery, useLocation, whyLink } from "./lib/router.js";
import { Docs } from "./pages/docs.js";
import { Calls, Traces } from "./pages/lists.js";
import { Playground } from "./pages/playground.js";
import { Tools } from "./pages/tools.js";
import { CallRedirect, Trace } from "./pages/trace.js";
import { Why } from "./pages/why.js";
import { Notice } from "./parts/common.js";

const ROUTES = [
  [/^\/$/, Calls, "Calls"],
  [/^\/calls\/(.+)$/, CallRedirect, "Calls"],
  [/^\/traces$/, Traces, "Traces"],
  [/^\/traces\/(.+)$/, Trace, "Traces"],
  [/^\/tools$/, Tools, "Tools"],
  [/^\/why\/(.+)$/, Why, "Tools"],
  [/^\/playground$/, Playground, "Playground"],
  [/^\/docs$/, Docs, "API"],
];
const SECTIONS = { Calls: "/", Traces: "/traces", Tools: "/tools", Playground: "/playground", API: "/docs" };
const root = document.documentElement;

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
}

/** `/` asks about a tool; `j` and `k` move through the page's rows. */
function shortcut(event) {
  const typing = event.composedPath()[0].matches?.("input, textarea, select, [contenteditable]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector(".ask input").focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("[data-row]")];
    const at = rows.indexOf(
      document.activeElement.closest("[data-row]") ?? document.querySelector("[data-row][aria-current]"),
    );
    rows[at + (event.key === "j" ? 1 : -1)]?.focus();
  }
}

/** Completions for every field that takes a tool's name, fetched when such a field takes the focus. */
function ToolNames() {
  const [asked, setAsked] = useState(0);
  const { data } = useApi(asked ? `/api/tools#${asked}` : null);
  useEffect(() => addEventListener("focusin", ({ target }) => target.list && setAsked(Date.now())), []);
  return html`<datalist id="tool-names">${data?.tools.map(({ name }) => html`<option value=${name} />`)}</datalist>`;
}

function Masthead({ section, status }) {
  const ask = (event) => {
    event.preventDefault();
    const field = event.target.elements.tool;
    if (field.value.trim()) navigate(whyLink(field.value.trim()));
    field.value = "";
    field.blur();
  };
  return html`<header class="masthead">
    <button class="skip" onClick=${() => document.querySelector("main").focus()}>Skip to content</button>
    <a class="brand row" href="/"
      ><img src=${import.meta.resolve("./icon.svg")} width="16" height="16" alt="" />Raindrop</a
    >
    <nav>
      ${Object.entries(SECTIONS).map(([name, path]) => html`<a href=${path} aria-current=${name === section ? "page" : null}>${name}</a>`)}
    </nav>
    <form class="ask" role="search" onSubmit=${ask}>
      <input
        name="tool"
        list="tool-names"
        autocomplete="off"
        spellcheck=${false}
        aria-label="Did the model have this tool?"
        placeholder="Did the model have this tool?"
        title="Shortcut: /"
      />
    </form>
    <span class="live ${status.offline ? "bad" : "good"}" role="status" title=${status.location}
      >${status.offline ? "Offline" : "Live"}</span
    >
    <button class="icon" aria-label="Switch between light and dark" title="Light or dark" onClick=${toggleTheme}>
      ◐
    </button>
  </header>`;
}

function Locked() {
  const unlock = (event) => {
    event.preventDefault();
    const given = event.target.elements.token.value.trim();
    setToken(URL.canParse(given) ? (new URL(given).searchParams.get("token") ?? given) : given);
    location.reload();
  };
  return html`<main class="page">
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
    </form>
  </main>`;
}

function View({ route: [pattern, Page], path, query, status }) {
  const [error] = useErrorBoundary(console.error);
  if (error) return html`<${Notice} tone="bad">This view could not be shown: ${error.message}<//>`;
  return html`<${Page} id=${decodeURIComponent(path.match(pattern)[1] ?? "")} query=${query} status=${status} />`;
}

function Viewer() {
  const { path, query } = useLocation();
  const status = useStatus();
  if (!status) return null; // queries start after the first status, so that no write can fall between the two
  const route = ROUTES.find(([pattern]) => pattern.test(path));
  return html`
    <${Masthead} section=${route?.[2]} status=${status} />
    <main tabindex="-1">
      ${route ? html`<${View} key=${path} route=${route} path=${path} query=${query} status=${status} />` : html`<${Notice}>There is no such page.<//>`}
    </main>
    <${ToolNames} />
  `;
}

if (currentQuery().token) {
  setToken(currentQuery().token);
  setQuery({ token: null });
}
root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("keydown", shortcut);
addEventListener("locked", () => render(html`<${Locked} />`, document.body));
// A restarted server opens a tab with its new token, which unlocks the old tabs too.
addEventListener("storage", ({ key }) => key === "token" && render(html`<${Viewer} />`, document.body));
render(html`<${Viewer} />`, document.body);
