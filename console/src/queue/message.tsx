import { useMemo, useState } from "preact/hooks";
import type { Message } from "../api/types";
import { download } from "../lib/download";
import { bytes, moment, relative } from "../lib/format";
import { isTable, type Table, textOf } from "../lib/json";
import { QuickAction } from "../ui/action";
import { Facts, factsOf } from "../ui/facts";
import { ExchangeLink, Name, QueueLink } from "../ui/links";
import { Badge } from "../ui/page";
import { asText, bytesOf, viewsOf } from "./body";

export const deathReasons = new Map([
  ["rejected", "were rejected"],
  ["expired", "expired"],
  ["maxlen", "overflowed"],
  ["delivery_limit", "passed the delivery limit"],
]);

interface Props {
  vhost: string;
  message: Message;
  /** Gets the message again, with all of its body. */
  whole: () => Promise<Message>;
}

function Body({ message: m, whole, body }: Props & { body: Uint8Array<ArrayBuffer> }) {
  const cut = body.length < m.payload_bytes;
  const views = useMemo(() => viewsOf(body, cut), [body, cut]);
  const [chosen, setChosen] = useState<string>();
  const [shown, render] = views.find(([name]) => name === chosen) ?? views[0];
  const text = useMemo(render, [render]);
  const save = async () => {
    download("message.bin", cut ? bytesOf((await whole()).payload) : body);
    return "Saved the body.";
  };
  return (
    <div class="stack">
      <div class="heading">
        <div class="segments">
          {views.map(([name]) => (
            <button key={name} type="button" aria-pressed={name === shown} onClick={() => setChosen(name)}>
              {name}
            </button>
          ))}
        </div>
        <QuickAction label="Download" run={save} readOnly />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre class={shown === "Hex" ? "hex" : ""} tabIndex={0}>
        {m.payload_bytes > 0 ? text : <span class="quiet">The body is empty.</span>}
      </pre>
      {cut && (
        <p class="quiet">
          This is the first {bytes(body.length)} of {bytes(m.payload_bytes)}. The download has all of it.
        </p>
      )}
    </div>
  );
}

const headersOf = (m: Message) => (isTable(m.properties.headers) ? m.properties.headers : {});

/** Any publisher can write this header, so nothing in it is taken for granted. */
function deathsOf(m: Message): Table[] {
  const deaths = headersOf(m)["x-death"];
  return Array.isArray(deaths)
    ? deaths.filter(isTable).filter((d) => typeof d.reason === "string" && typeof d.queue === "string")
    : [];
}

const Deaths = ({ vhost, deaths }: { vhost: string; deaths: Table[] }) => (
  <ol class="deaths">
    {deaths.map((d) => (
      <li key={JSON.stringify(d)}>
        <Badge tone="warning">{textOf(d.reason)}</Badge> in <QueueLink vhost={vhost} name={textOf(d.queue)} />
        {d.count === 1 ? ", once" : `, ${textOf(d.count)} times`}
        {typeof d.time === "number" && `, first at ${moment(d.time * 1000)}`}
        <small>
          It came through <ExchangeLink vhost={vhost} name={textOf(d.exchange)} /> with the keys{" "}
          <code>{textOf(d["routing-keys"])}</code>.
        </small>
      </li>
    ))}
  </ol>
);

function Envelope({ vhost, message: m }: Props) {
  const deaths = deathsOf(m);
  const { headers: _, ...properties } = m.properties;
  // The history says all that the broker's other headers about deaths do.
  const headers = Object.entries(headersOf(m)).filter(([name]) => deaths.length === 0 || !/^x-(first-|last-)?death/.test(name));
  return (
    <div class="stack">
      {deaths.length > 0 && <h2>Deaths, the latest first</h2>}
      {deaths.length > 0 && <Deaths vhost={vhost} deaths={deaths} />}
      <h2>Properties</h2>
      <Facts
        facts={[
          ["Exchange", <ExchangeLink key="exchange" vhost={vhost} name={m.exchange} />],
          ["Routing key", <code key="key">{m.routing_key || '""'}</code>],
          ["Arrived", moment(m.published_at)],
          ["Due", m.due_at && moment(m.due_at)],
          // A message that a consumer holds has the flag even in its first delivery.
          ["Redelivered", m.redelivered && m.state !== "unacknowledged" && "yes"],
          ...factsOf(properties),
        ]}
      />
      {headers.length > 0 && <h2>Headers</h2>}
      {headers.length > 0 && <Facts facts={factsOf(Object.fromEntries(headers))} />}
    </div>
  );
}

const previewBytes = 160;

export function MessageItem({ place, open: initially, ...props }: Props & { place: number; open: boolean }) {
  const m = props.message;
  const [open, setOpen] = useState(initially);
  const body = useMemo(() => bytesOf(m.payload), [m.payload]);
  const death = deathsOf(m)[0];
  return (
    <details open={open} onToggle={(e) => setOpen(e.currentTarget.open)}>
      <summary>
        <span class="quiet">{m.offset === undefined ? place : `offset ${m.offset}`}</span>
        {m.state !== "ready" && <Badge>{m.due_at ? `due ${relative(m.due_at)}` : m.state}</Badge>}
        {death && <Badge tone="warning">{textOf(death.reason)}</Badge>}
        <code class="preview">
          <Name>{asText(body.subarray(0, previewBytes), true) ?? "(binary)"}</Name>
        </code>
        <span class="quiet minor">
          {bytes(m.payload_bytes)}, {relative(m.published_at)}
        </span>
      </summary>
      {open && (
        <div class="columns">
          <Body {...props} body={body} />
          <Envelope {...props} />
        </div>
      )}
    </details>
  );
}
