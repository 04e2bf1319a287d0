// Requests to our own server, and a hook that keeps an answer current as the store changes.
// Layout effects, as the others wait a frame before they start a request.
import { useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const POLL_MS = 1000;

// Not a cookie: cookies go to every port of a host, and so to whatever else runs on this machine.
export const setToken = (token) => localStorage.setItem("token", token);

// JavaScript would round a 64-bit id in a tool's arguments; such a number keeps its spelling instead.
const exactly = (key, value, context) =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && JSON.rawJSON
    ? JSON.rawJSON(context.source)
    : value;
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);

async function send(path, body, signal) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token") ?? ""}` };
  const post = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  };
  const response = await fetch(path, { headers, signal, ...post });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${response.status}.`);
}

export const request = async (path, body, signal) => parse(await (await send(path, body, signal)).text());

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

/** `{data, error, stale}` for a path. While a new path loads, the last answer stays, marked stale. */
export function useApi(path, { live = false, body, delay = 0 } = {}) {
  const [state, setState] = useState({});
  const key = body ? path + JSON.stringify(body) : path;
  const first = useRef(true);
  useLayoutEffect(() => {
    if (!path) return;
    const controller = new AbortController();
    let loads = Promise.resolve();
    let waiting = false;
    const load = () => {
      if (waiting) return;
      waiting = true;
      loads = loads.then(async () => {
        waiting = false;
        const answer = await request(path, body, controller.signal).then(
          (data) => ({ data }),
          (error) => ({ error }),
        );
        if (!controller.signal.aborted) setState({ ...answer, key });
      });
    };
    const timer = setTimeout(load, first.current ? 0 : delay);
    first.current = false;
    if (live) addEventListener("stored", load, { signal: controller.signal });
    return () => (clearTimeout(timer), controller.abort());
  }, [key]);
  return path ? { ...state, stale: state.key !== key } : {};
}

/** Polls the store's status, and announces each change to the live queries. Undefined until the first answer. */
export function useStatus() {
  const [status, setStatus] = useState();
  useLayoutEffect(() => {
    let timer, version;
    let stopped = false;
    const poll = async () => {
      if (!document.hidden || version === undefined) {
        const answer = await request("/api/status").catch(() => null);
        const now = answer && answer.version;
        if (now !== version) setStatus((last) => ({ ...last, ...answer, offline: !answer }));
        if (answer && version !== undefined && now !== version) dispatchEvent(new Event("stored"));
        version = now;
      }
      if (!stopped) timer = setTimeout(poll, POLL_MS);
    };
    poll();
    return () => ((stopped = true), clearTimeout(timer));
  }, []);
  return status;
}
