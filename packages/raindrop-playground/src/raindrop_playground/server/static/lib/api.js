// Requests to our own server, and a hook that keeps an answer current as the store changes.
// Layout effects, as the others wait a frame before they start a request.
import { useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const POLL_MS = 1000;
const PROGRESS_MS = 500;

// Not a cookie: cookies go to every port of a host, and so to whatever else runs on this machine.
export const storedToken = () => localStorage.getItem("token");
const bearer = (token) => ({ Authorization: `Bearer ${token ?? ""}` });

/** Keeps a token only if the server accepts it, so that an old link cannot lock the tabs that are open. */
export async function tryToken(token) {
  const response = await fetch("/api/status", { headers: bearer(token) }).catch(() => null);
  if (!response || response.status === 401) return false;
  localStorage.setItem("token", token);
  dispatchEvent(new Event("recheck"));
  return true;
}

// JavaScript would round a 64-bit id in a tool's arguments; such a number keeps its spelling instead.
const exactly = (key, value, context) =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && JSON.rawJSON
    ? JSON.rawJSON(context.source)
    : value;
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);

/** An error has a `status` if the server answered. */
async function send(path, body, signal, method = body ? "POST" : "GET") {
  const headers = bearer(storedToken());
  const content = body && { body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  const response = await fetch(path, { method, headers, signal, ...content }).catch((cause) => {
    throw new Error("The server did not answer.", { cause });
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

export const request = async (path, body, signal) => parse(await (await send(path, body, signal)).text());

/** A request that changes the store. The page's queries follow at once, without waiting for the next poll. */
export async function write(method, path, body) {
  const answer = parse(await (await send(path, body, null, method)).text());
  dispatchEvent(new Event("stored"));
  return answer;
}

/** Yields each document of a JSON-lines answer as it arrives. */
export async function* stream(path, body, signal) {
  const reader = (await send(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map(parse);
  }
}

/**
 * `{data, error, stale}` for a path. While a new path loads, the last answer stays, marked stale.
 * A `live` query is asked again when the store changes, and any is for as long as its answer is `unfinished`.
 */
export function useApi(path, { live = false, unfinished, body, delay = 0 } = {}) {
  const [state, setState] = useState({});
  const key = body ? path + JSON.stringify(body) : path;
  const first = useRef(true);
  useLayoutEffect(() => {
    if (!path) return;
    const controller = new AbortController();
    let loads = Promise.resolve();
    let waiting = false;
    let failed = false;
    const load = () => {
      if (waiting) return;
      waiting = true;
      loads = loads.then(async () => {
        waiting = false;
        const answer = await request(path, body, controller.signal).then(
          (data) => ({ data }),
          (error) => ({ error }),
        );
        failed = Boolean(answer.error);
        if (controller.signal.aborted) return;
        setState({ ...answer, key });
        clearTimeout(timer);
        if (!failed && unfinished?.(answer.data)) timer = setTimeout(load, PROGRESS_MS);
      });
    };
    let timer = setTimeout(load, first.current ? 0 : delay);
    first.current = false;
    addEventListener("stored", () => (live || failed) && load(), { signal: controller.signal });
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [key]);
  return path ? { ...state, stale: state.key !== key } : {};
}

/**
 * Polls the store's status, and announces each change, and each return of the server, to the queries. It is undefined
 * until the first answer. While the server refuses or is away, it is the last status with an `error`.
 */
export function useStatus() {
  const [status, setStatus] = useState();
  useLayoutEffect(() => {
    let seen, timer;
    const poll = async () => {
      if (!document.hidden || seen === undefined) {
        const answer = await request("/api/status").catch((error) => ({ error }));
        const now = answer.error?.message ?? answer.version;
        if (now !== seen) setStatus((last) => ({ ...last, error: null, ...answer }));
        if (now !== seen && seen !== undefined && !answer.error) dispatchEvent(new Event("stored"));
        seen = now;
      }
      clearTimeout(timer);
      timer = setTimeout(poll, POLL_MS);
    };
    addEventListener("recheck", poll);
    poll();
  }, []);
  return status;
}
