import type { ComponentChildren } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { api, identity, lostSince, remove } from "./api/client";
import { once, refresh, usePoll } from "./api/poll";
import type { Identity } from "./api/types";
import { clock, messageOf } from "./lib/format";
import { href, usePlace } from "./lib/location";
import { refreshSeconds, theme } from "./lib/preferences";
import { type Store, useStore } from "./lib/store";
import { areaOf, isAllowed, menu, View } from "./routes";
import { Outcome, QuickAction } from "./ui/action";
import { Options } from "./ui/fields";
import { Name } from "./ui/links";
import { Problem } from "./ui/page";
import { useVHost } from "./ui/vhost";

function Preference<T extends string>({ label, store, choices }: { label: string; store: Store<T>; choices: [T, string][] }) {
  const choose = (value: string) => store.set(choices.find(([choice]) => choice === value)?.[0] ?? store.value);
  return (
    <label class="inline">
      {label}
      <select value={useStore(store)} onChange={(e) => choose(e.currentTarget.value)}>
        <Options choices={choices} />
      </select>
    </label>
  );
}

async function logOut(): Promise<string> {
  await remove(api(["session"]));
  identity.set(null);
  return "";
}

function Menu({ user }: { user: Identity }) {
  const current = areaOf(usePlace().segments);
  const vhost = useVHost();
  return (
    <div id="menu" class="menu">
      <nav aria-label="Pages">
        {menu.map(([heading, areas]) => (
          <div key={heading}>
            <p>{heading}</p>
            {areas.filter(isAllowed).map((area) => (
              <a key={area.id} href={href([area.id], { vhost })} aria-current={area === current && "page"}>
                {area.label}
              </a>
            ))}
          </div>
        ))}
      </nav>
      <div class="account">
        <Preference
          label="Refresh"
          store={refreshSeconds}
          choices={[
            ["2", "2 s"],
            ["5", "5 s"],
            ["30", "30 s"],
            ["0", "Off"],
          ]}
        />
        <Preference
          label="Theme"
          store={theme}
          choices={[
            ["system", "System"],
            ["light", "Light"],
            ["dark", "Dark"],
          ]}
        />
        <div class="inline">
          <Name>{user.name}</Name>
          <QuickAction label="Log out" run={logOut} />
        </div>
      </div>
    </div>
  );
}

/** Says when the figures are not live. */
function Staleness() {
  const [since, seconds] = [useStore(lostSince), useStore(refreshSeconds)];
  if (since !== undefined) {
    return (
      <div class="notice critical lost" role="alert">
        The connection to the broker is lost. What you see is from {clock(since)} or before. Trying again…
      </div>
    );
  }
  return seconds !== "0" ? null : (
    <div class="notice warning">
      Refreshing is off, so the figures are not live.
      <button type="button" onClick={refresh}>
        Refresh now
      </button>
    </div>
  );
}

/** Keeps a fault in one page from taking the menu with it. */
function Contained({ children }: { children: ComponentChildren }) {
  const [fault]: [unknown, unknown] = useErrorBoundary((error) => console.error(error));
  return fault ? <Problem>The console could not draw this page: {messageOf(fault)}</Problem> : children;
}

export function Shell({ user }: { user: Identity }) {
  const { segments } = usePlace();
  const path = href(segments);
  const main = useRef<HTMLElement>(null);
  const [menuOpen, setMenuOpen] = useState(false);
  const installation = usePoll<{ name: string }>(api(["cluster-name"]), once).data?.name;

  // Do what a browser does for a new page.
  useLayoutEffect(() => {
    setMenuOpen(false);
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  return (
    <div class={`shell ${menuOpen ? "open" : ""}`}>
      <header>
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <div class="brand">
          <img src="icon.svg" alt="" width={28} height={28} />
          <div>
            <strong>Kancil</strong>
            <small>{installation}</small>
          </div>
          <button type="button" aria-expanded={menuOpen} aria-controls="menu" onClick={() => setMenuOpen(!menuOpen)}>
            Menu
          </button>
        </div>
        <Menu user={user} />
      </header>
      <main ref={main} tabIndex={-1} class="stack">
        <Staleness />
        <Contained key={path}>
          <View segments={segments} />
        </Contained>
        <Outcome />
      </main>
    </div>
  );
}
