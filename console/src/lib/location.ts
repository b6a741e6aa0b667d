// Every view is a URL's fragment, "#/queues/%2F/orders?tab=messages", so neither
// the broker nor a proxy in front of it needs to know of views.
import { Store, useStore } from "./store";

export type Query = Record<string, string | number | undefined>;

export interface Place {
  segments: string[];
  query: URLSearchParams;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // a bare % typed into the address bar
  }
}

function read(): Place {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { segments: path === "" ? [] : path.split("/").map(decode), query: new URLSearchParams(query.join("?")) };
}

const place = new Store(read());
addEventListener("hashchange", () => place.set(read()));

export const usePlace = () => useStore(place);

/** Makes a path of names, and a query of the values that are defined. */
export function url(segments: string[], query: Query = {}): string {
  const stated = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return segments.map(encodeURIComponent).join("/") + (stated.length > 0 ? `?${new URLSearchParams(stated)}` : "");
}

export const href = (segments: string[], query?: Query) => `#/${url(segments, query)}`;

/** Links to the current view with some of its query changed. */
export const amended = (changes: Query) => href(place.value.segments, { ...Object.fromEntries(place.value.query), ...changes });

export function go(to: string): void {
  location.hash = to;
  place.set(read());
}

/** Is go without a step in the browser's history. */
export function replace(to: string): void {
  history.replaceState(null, "", to);
  place.set(read());
}

/** Reads a whole number from the query. */
export function integerIn(query: URLSearchParams, name: string, least: number): number {
  const n = Number(query.get(name));
  return Number.isSafeInteger(n) ? Math.max(n, least) : least;
}
