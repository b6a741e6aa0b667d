import { parseExact } from "../lib/json";
import { type Query, url } from "../lib/location";
import { Store } from "../lib/store";
import type { Identity, Named } from "./types";

/** A refusal by the broker or, with the status 0, no answer from it. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly kind: string,
    message: string,
  ) {
    super(message);
  }
}

/** Who is logged in: null for nobody, and undefined until that is known. */
export const identity = new Store<Identity | null | undefined>(undefined);

/** While the broker does not answer, when it last did. */
export const lostSince = new Store<number | undefined>(undefined);
let lastAnswer = Date.now();

/** Makes the path of an API route from its names. */
export const api = (segments: string[], query?: Query) => `api/${url(segments, query)}`;

export const queuePath = ({ vhost, name }: Named, ...rest: string[]) => api(["queues", vhost, name, ...rest]);

/** The default exchange has an alias in paths. */
export const exchangeSegment = (name: string) => name || "amq.default";

export interface RequestOptions {
  /** A Blob is sent as it is, and anything else as JSON. */
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

type Method = "GET" | "PUT" | "POST" | "DELETE";

function unreachable(method: Method): ApiError {
  lostSince.set(lastAnswer);
  const doubt = method === "GET" ? "" : " The change may or may not have been made.";
  return new ApiError(0, "unreachable", `The broker does not answer.${doubt}`);
}

/** A browser resolves "." and ".." however they are escaped, and would so reach another object. */
function checkPath(path: string): void {
  const segments = path.replace(/\?.*/s, "").split("/");
  if (segments.some((segment) => segment === "." || segment === "..")) {
    throw new ApiError(400, "bad_name", "A browser cannot put the names “.” and “..” in a URL. Use kancil ctl for them.");
  }
}

function refusalOf(response: Response, text: string): ApiError | undefined {
  try {
    const { error, reason } = JSON.parse(text) as { error?: string; reason?: string };
    return new ApiError(response.status, error ?? "", reason ?? error ?? response.statusText);
  } catch {
    // This is a proxy's page, and from 502 on it says that the broker is away.
    return response.status >= 502
      ? undefined
      : new ApiError(response.status, "", `HTTP ${response.status} ${response.statusText}`);
  }
}

/** Returns the body of a successful answer. */
export async function request(method: Method, path: string, { body, headers, signal }: RequestOptions = {}): Promise<string> {
  checkPath(path);
  const prepared = new Request(path, {
    method,
    signal,
    body: body instanceof Blob ? body : JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json", "X-Kancil-Session": location.port || "default" },
  });
  let response: Response;
  let text: string;
  try {
    response = await fetch(prepared);
    text = await response.text();
  } catch (error) {
    throw error instanceof DOMException && error.name === "AbortError" ? error : unreachable(method);
  }
  const refusal = response.ok ? null : refusalOf(response, text);
  if (refusal === undefined) throw unreachable(method);
  lastAnswer = Date.now();
  lostSince.set(undefined);
  if (refusal?.kind === "no_session") identity.set(null);
  if (refusal) throw refusal;
  return text;
}

/** The type is the caller's word. With exact, numbers are as parseExact gives them. */
export function decode<T>(text: string, exact = false): T {
  return (exact ? parseExact(text) : JSON.parse(text)) as T;
}

export const get = async <T>(path: string) => decode<T>(await request("GET", path));
export const put = (path: string, body?: object) => request("PUT", path, { body });
export const remove = (path: string) => request("DELETE", path);
export const post = async <T>(path: string, body: object) => decode<T>((await request("POST", path, { body })) || "null");

/** Is put for a form that says "new", where the API would replace what has the name. */
export async function create(path: string, body: object): Promise<void> {
  try {
    await request("GET", path);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    await put(path, body);
    return;
  }
  throw new Error("That name is taken. Choose another, or edit the one that has it.");
}
