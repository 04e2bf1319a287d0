// Runs variants. A batch is the runs of one variant, with the draft that they were `sent` as.
import { useEffect, useRef, useState } from "../vendor/preact.js";
import { stream } from "../lib/api.js";
import { link } from "../lib/router.js";
import { newKey, toDraft, unreadable } from "./draft.js";

const LOST = "The connection to raindrop ui was lost. The request may have been sent.";

const ended = (batch, ending) => ({
  ...batch,
  running: false,
  runs: batch.runs.map((run) => (run.outcome ? run : { ...run, ...ending })),
});

/** Leaving the page cancels what is running, so that is how kept batches come back. */
const restored = (batches) =>
  Object.fromEntries(Object.entries(batches).map(([key, batch]) => [key, ended(batch, { outcome: "cancelled" })]));

/** The latest batch of each variant, and why its latest attempt was refused, both by the variant's key. */
export function useBatches(kept = {}) {
  const [batches, setBatches] = useState(() => restored(kept));
  const [refusals, setRefusals] = useState({});
  const controllers = useRef({});
  const stop = (key) => controllers.current[key]?.abort();
  const stopAll = () => Object.keys(controllers.current).forEach(stop);
  useEffect(() => stopAll, []);

  /** Replaces a variant's batch with what `edit` makes of it, which may be nothing. */
  const change = (key, edit) =>
    setBatches(({ [key]: batch, ...others }) => {
      const next = edit(batch);
      return next ? { ...others, [key]: next } : others;
    });

  async function run(variant, repeat) {
    const { key } = variant;
    const refuse = (reason) => setRefusals((all) => ({ ...all, [key]: reason }));
    refuse(unreadable(variant));
    if (unreadable(variant)) return;

    stop(key);
    const { signal } = (controllers.current[key] = new AbortController());
    const earlier = restored(batches)[key];
    const started = { key: newKey(), sent: toDraft(variant), running: true, runs: Array(repeat).fill({}) };
    const changeOwn = (edit) => change(key, (batch) => (batch?.key === started.key ? edit(batch) : batch));
    change(key, () => started);
    try {
      for await (const event of stream(link("/api/replay", { repeat }), started.sent, signal))
        changeOwn((batch) => ({ ...batch, runs: batch.runs.with(event.run, event) }));
      changeOwn((batch) => ended(batch, { outcome: "failed", error: LOST }));
    } catch (error) {
      // Only an error status proves that nothing was sent. The earlier answers are then still the latest.
      if (error.status) refuse(error.message);
      const ending = signal.aborted ? { outcome: "cancelled" } : { outcome: "failed", error: LOST };
      changeOwn((batch) => (error.status ? earlier : ended(batch, ending)));
    }
  }

  return { batches, refusals, change, run, stop, stopAll };
}
