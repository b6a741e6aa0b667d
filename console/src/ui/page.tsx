import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { type Loaded, refresh } from "../api/poll";
import { href, usePlace } from "../lib/location";
import { Name } from "./links";

interface HeadingProps {
  title: string;
  /** The list that this is an item of: its label and its link. */
  parent?: [string, string];
  vhost?: string;
  badges?: ComponentChildren;
  /** The page's actions. */
  children?: ComponentChildren;
}

export function Heading({ title, parent, vhost, badges, children }: HeadingProps) {
  useEffect(() => {
    document.title = `${title} · Kancil`;
  }, [title]);
  return (
    <div class="heading">
      <div>
        {parent && (
          <p class="trail">
            <a href={parent[1]}>{parent[0]}</a>
            {vhost !== undefined && (
              <>
                {" in vhost "}
                <Name>{vhost}</Name>
              </>
            )}
          </p>
        )}
        <div class="title">
          <h1>
            <Name>{title}</Name>
          </h1>
          {badges}
        </div>
      </div>
      <div class="actions">{children}</div>
    </div>
  );
}

export function Section({
  title,
  actions,
  children,
}: {
  title: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section>
      <div class="heading">
        <h2>{title}</h2>
        <div class="actions">{actions}</div>
      </div>
      {children}
    </section>
  );
}

type Tab = [id: string, label: string, content: () => ComponentChildren];

/** Tabs are links, and the first is the one for a URL that names none. */
export function Tabs({ tabs, keep = [] }: { tabs: (Tab | false)[]; keep?: string[] }) {
  const { segments, query } = usePlace();
  const offered = tabs.filter((tab) => tab !== false);
  const current = offered.find(([id]) => id === query.get("tab")) ?? offered[0];
  const kept = Object.fromEntries([...query].filter(([name]) => keep.includes(name)));
  return (
    <>
      <nav class="tabs" aria-label="Parts of this page">
        {offered.map(([id, label], i) => (
          <a
            key={id}
            href={href(segments, { ...kept, tab: i > 0 ? id : undefined })}
            aria-current={id === current?.[0] && "page"}
          >
            {label}
          </a>
        ))}
      </nav>
      <div key={current?.[0]} class="stack">
        {current?.[2]()}
      </div>
    </>
  );
}

export type Tone = "good" | "warning" | "critical";

export const Badge = ({ tone, children }: { tone?: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone ?? ""}`}>{children}</span>
);

const stateTones: Record<string, Tone> = {
  running: "good",
  ready: "good",
  finished: "good",
  down: "critical",
  blocked: "critical",
  terminated: "critical",
  error: "critical",
  failed: "critical",
};

export const State = ({ state }: { state: string }) => <Badge tone={stateTones[state] ?? "warning"}>{state}</Badge>;

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

export const Problem = ({ children }: { children: ComponentChildren }) => (
  <div class="notice critical" role="alert">
    {children}
  </div>
);

interface AwaitProps<T> {
  loaded: Loaded<T>;
  /** What to say if the broker has no such thing. */
  missing?: string;
  children: (data: T) => ComponentChildren;
}

/** Shows data, or why there is none. */
export function Await<T>({ loaded: { data, error }, missing, children }: AwaitProps<T>) {
  if (data !== undefined) {
    return (
      <>
        {error && error.status !== 0 && <Problem>This may be out of date: {error.message}</Problem>}
        {children(data)}
      </>
    );
  }
  if (!error) {
    return (
      <p class="empty" role="status" aria-busy="true">
        Loading…
      </p>
    );
  }
  const reason = error.status === 401 ? `You may not see this: ${error.message}` : error.message;
  return (
    <Problem>
      <span>{(error.status === 404 && missing) || reason}</span>
      <button type="button" onClick={refresh}>
        Try again
      </button>
    </Problem>
  );
}
