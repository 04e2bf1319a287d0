// A list that follows the store, except while it is being read: rows must not move under the reader.
import { html, useState } from "../vendor/preact.js";
import { useApi } from "../lib/api.js";
import { visit } from "../lib/router.js";
import { Loaded } from "./common.js";

const isReading = () => scrollY > 0 || document.activeElement.closest("[data-row]") !== null;

/** Renders `children(data)`. The rows are noted in the visit, so that Back finds those that the reader left. */
export function Live({ path, children }) {
  const answer = useApi(path, { live: true });
  const [, redraw] = useState();
  const noted = visit();
  const fresh = !answer.stale && answer.data;
  if (fresh && (noted.path !== path || !isReading())) Object.assign(noted, { path, data: fresh });

  const held = noted.path === path && noted.data;
  const behind = fresh && held !== fresh && JSON.stringify(held) !== JSON.stringify(fresh);
  const catchUp = () => {
    noted.data = fresh;
    scrollTo(0, 0);
    redraw(fresh);
  };
  return html`
    <${Loaded} answer=${held ? { data: held } : answer}>${children}<//>
    ${behind && html`<button class="primary newer" onClick=${catchUp}>Show what is new</button>`}
  `;
}
