import { Store } from "./store";

/** A choice that the browser remembers, where it is allowed to. The first is the default. */
function preference<T extends string>(name: string, choices: readonly [T, ...T[]]): Store<T> {
  const key = `kancil.${name}`;
  const store = new Store(choices[0]);
  try {
    store.set(choices.find((choice) => choice === localStorage.getItem(key)) ?? choices[0]);
    store.subscribe((value) => localStorage.setItem(key, value));
  } catch {
    // Storage is off, so the choice lasts as long as the page.
  }
  return store;
}

export const theme = preference("theme", ["system", "light", "dark"]);

/** The seconds between refreshes, where 0 is never. */
export const refreshSeconds = preference("refresh", ["5", "2", "30", "0"]);
