import { html, render, useEffect, useErrorBoundary, useState } from "./vendor/preact.js";
import { storedToken, tryToken, useApi, useStatus } from "./lib/api.js";
import { currentQuery, navigate, setQuery, useLocation, whyLink } from "./lib/router.js";
import { Docs } from "./pages/docs.js";
import { History } from "./pages/history.js";
import { Calls, Traces } from "./pages/lists.js";
import { Playground } from "./pages/playground.js";
import { Tools } from "./pages/tools.js";
import { CallRedirect, Trace } from "./pages/trace.js";
import { Trial, Trials } from "./pages/trials.js";
import { Why } from "./pages/why.js";
import { Notice } from "./parts/common.js";
import { Locked, Offline } from "./parts/connection.js";
import { lastAddress } from "./playground/kept.js";

const ROUTES = [
  [/^\/$/, Calls, "Calls"],
  [/^\/calls\/(.+)$/, CallRedirect, "Calls"],
  [/^\/traces$/, Traces, "Traces"],
  [/^\/traces\/(.+)$/, Trace, "Traces"],
  [/^\/tools$/, Tools, "Tools"],
  [/^\/why\/(.+)$/, Why, "Tools"],
  [/^\/history$/, History, "History"],
  [/^\/playground$/, Playground, "Playground"],
  [/^\/trials$/, Trials, "Trials"],
  [/^\/trials\/(.+)$/, Trial, "Trials"],
  [/^\/docs$/, Docs, "API"],
];
const root = document.documentElement;

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
}

/** `/` asks about a tool, `m` goes to a call's messages, and `j` and `k` move through the page's rows. */
function shortcut(event) {
  const typing = event.composedPath()[0].matches?.("input, textarea, select, [contenteditable]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector(".ask input").focus();
  } else if (event.key === "m") {
    document.querySelector(".messages")?.focus();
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
  const sections = {
    Calls: "/",
    Traces: "/traces",
    Tools: "/tools",
    History: "/history",
    Playground: lastAddress(),
    Trials: "/trials",
    API: "/docs",
  };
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
      ${Object.entries(sections).map(([name, path]) => html`<a href=${path} aria-current=${name === section ? "page" : null}>${name}</a>`)}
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
    <span class="live ${status.error ? "bad" : "good"}" role="status" title=${status.location}
      >${status.error ? "Offline" : "Live"}</span
    >
    <button class="icon" aria-label="Switch between light and dark" title="Light or dark" onClick=${toggleTheme}>
      ◐
    </button>
  </header>`;
}

function View({ route: [pattern, Page], path, query, status }) {
  const [error] = useErrorBoundary(console.error);
  if (error) return html`<${Notice} tone="bad">This view could not be shown: ${error.message}<//>`;
  return html`<${Page} id=${decodeURIComponent(path.match(pattern)[1] ?? "")} query=${query} status=${status} />`;
}

function Viewer({ givenToken }) {
  const { path, query } = useLocation();
  const status = useStatus();
  if (!status) return null; // queries start after the first status, so that no write can fall between the two
  if (status.error?.status === 401)
    return html`<main><${Locked} refused=${Boolean(givenToken ?? storedToken())} /></main>`;
  const route = ROUTES.find(([pattern]) => pattern.test(path));
  return html`
    <${Masthead} section=${route?.[2]} status=${status} />
    <main tabindex="-1">
      ${status.error && html`<${Offline} status=${status} />`}
      ${route ? html`<${View} key=${path} route=${route} path=${path} query=${query} status=${status} />` : html`<${Notice}>There is no such page.<//>`}
    </main>
    <${ToolNames} />
  `;
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("keydown", shortcut);
const { token } = currentQuery();
if (token) {
  setQuery({ token: null }, { replace: true });
  await tryToken(token);
}
render(html`<${Viewer} givenToken=${token} />`, document.body);
