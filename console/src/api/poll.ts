import { useLayoutEffect, useState } from "preact/hooks";
import { refreshSeconds } from "../lib/preferences";
import { Store } from "../lib/store";
import { ApiError, decode, request } from "./client";

export interface Loaded<T> {
  /** The latest answer. It stays while the broker is away or failing, and while another path loads. */
  data?: T;
  error?: ApiError;
  /** No answer for this path has come yet. */
  loading: boolean;
}

export interface PollOptions {
  /** The least time between requests, in place of the user's choice. Infinity asks once. */
  everyMillis?: number;
  /** A request is followed by a rest so many times as long, so that a slow broker is asked less. */
  restFactor?: number;
  /** Keeps numbers as they were written. */
  exact?: boolean;
  /** Is posted, for a question that does not fit in a path. */
  body?: object;
}

const changes = new Store(0);

/** Has everything on the page load again now. */
export const refresh = () => changes.set(changes.value + 1);

const patienceMillis = 20_000;
const retryMillis = 2000;

/** Beyond this, an answer was waiting for its turn and cost the broker no more. */
const costMillisMax = 500;

function pauseAfter(tookMillis: number, { everyMillis, restFactor = 30 }: PollOptions, error?: ApiError): number {
  if (error && (error.status === 0 || error.status === 503)) return retryMillis;
  const chosen = Number(refreshSeconds.value) * 1000 || Number.POSITIVE_INFINITY;
  return Math.max(everyMillis ?? chosen, restFactor * Math.min(tookMillis, costMillisMax));
}

/** Loads a path, and again now and then while the tab shows. No path loads nothing. */
export function usePoll<T>(path: string | undefined, options: PollOptions = {}): Loaded<T> {
  const { everyMillis, exact, body } = options;
  const question = path && path + (JSON.stringify(body) ?? "");
  const [answer, setAnswer] = useState<{ to?: string; data?: T; error?: ApiError }>({});

  useLayoutEffect(() => {
    if (path === undefined) return setAnswer({});
    let timer: number | undefined;
    let current: AbortController | undefined;
    let overdue = false;

    const stop = () => {
      clearTimeout(timer);
      current?.abort();
    };
    const load = async () => {
      stop();
      overdue = false;
      current = new AbortController();
      const [cancelled, began] = [current.signal, performance.now()];
      const signal = AbortSignal.any([cancelled, AbortSignal.timeout(patienceMillis)]);
      let error: ApiError | undefined;
      let data: T | undefined;
      try {
        data = decode<T>(await request(body ? "POST" : "GET", path, { body, signal }), exact);
      } catch (thrown) {
        error = thrown instanceof ApiError ? thrown : new ApiError(500, "", "The answer is not JSON. Is a proxy in the way?");
      }
      if (cancelled.aborted) return;
      const passing = error !== undefined && (error.status === 0 || error.status >= 500);
      setAnswer((old) => ({ to: question, error, data: passing && old.to === question ? old.data : data }));
      const pause = pauseAfter(performance.now() - began, options, error);
      if (Number.isFinite(pause)) timer = setTimeout(loadIfShown, pause);
    };
    const loadIfShown = () => {
      overdue = true;
      if (!document.hidden) void load();
    };
    const catchUp = () => overdue && loadIfShown();

    void load();
    document.addEventListener("visibilitychange", catchUp);
    const subscriptions = [changes.subscribe(load), refreshSeconds.subscribe(load)];
    return () => {
      stop();
      document.removeEventListener("visibilitychange", catchUp);
      for (const unsubscribe of subscriptions) unsubscribe();
    };
  }, [question, everyMillis, exact]);

  if (path === undefined) return { loading: false };
  const fresh = answer.to === question;
  return { data: answer.data, error: fresh ? answer.error : undefined, loading: !fresh };
}

export const once: PollOptions = { everyMillis: Number.POSITIVE_INFINITY };
