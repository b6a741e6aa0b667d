import { api, exchangeSegment } from "../api/client";
import { once, usePoll } from "../api/poll";
import type { Explanation, Topology } from "../api/types";
import { count, messageOf } from "../lib/format";
import { parseLines } from "../lib/json";
import { amended, go, href, replace, usePlace } from "../lib/location";
import { Action } from "../ui/action";
import { type Entries, Field, Options, Row, SelectField, TextField } from "../ui/fields";
import { exchangeName, Name, QueueLink } from "../ui/links";
import { Await, Empty, Heading } from "../ui/page";
import { useVHost } from "../ui/vhost";
import { Drawing } from "./drawing";
import { including } from "./graph";

/** The shape changes seldom, and costs more than the figures on it. */
const shapeMillis = 30_000;
const namedMax = 8;

/** The message that the URL describes. It is traced once any of it has been typed. */
function useTrace(vhost: string, topology: Topology) {
  const { query } = usePlace();
  const exchanges = topology.vertices.filter((v) => v.kind === "exchange" && v.type !== "").map((v) => v.name);
  const entry = exchanges.find((name) => !topology.edges.some((e) => e.to.kind === "exchange" && e.to.name === name));
  const from = query.get("from") ?? query.get("exchange") ?? entry ?? exchanges[0] ?? "";
  const [key, headers] = [query.get("key") ?? "", query.get("headers") ?? ""];
  let body: object | undefined;
  let problem: string | undefined;
  try {
    if (["from", "key", "headers"].some((name) => query.has(name)))
      body = { routing_key: key, headers: parseLines(headers, "In the headers") };
  } catch (error) {
    problem = messageOf(error);
  }
  const loaded = usePoll<Explanation>(body && api(["exchanges", vhost, exchangeSegment(from), "explain"]), { body, exact: true });
  return {
    exchanges: [...new Set([...exchanges, from, ""])],
    from,
    key,
    headers,
    route: loaded.data,
    problem: problem ?? loaded.error?.message,
  };
}

function Verdict({ vhost, route }: { vhost: string; route?: Explanation }) {
  if (!route) return <p class="quiet">Type a routing key or headers to see where a message would go. Nothing is published.</p>;
  if (!route.routed) return <p class="notice warning">This message would reach no queue.</p>;
  return (
    <p class="notice good">
      <span>
        This message would reach{" "}
        {route.queues.slice(0, namedMax).map((name, i) => (
          <span key={name}>
            {i > 0 && ", "}
            <QueueLink vhost={vhost} name={name} />
          </span>
        ))}
        {route.queues.length > namedMax && ` and ${count(route.queues.length - namedMax)} more`}.
      </span>
    </p>
  );
}

function Traced({ vhost, topology }: { vhost: string; topology: Topology }) {
  const { exchanges, from, key, headers, route, problem } = useTrace(vhost, topology);
  const follow = (name: string) => (e: { currentTarget: { value: string } }) =>
    replace(amended({ [name]: e.currentTarget.value }));
  return (
    <>
      <div class="card stack">
        <Row>
          <Field label="From exchange">
            {(ids) => (
              <select {...ids} value={from} onInput={follow("from")}>
                <Options choices={exchanges.map((name) => [name, exchangeName(name)] as const)} />
              </select>
            )}
          </Field>
          <Field label="Routing key">
            {(ids) => <input {...ids} value={key} onInput={follow("key")} autocapitalize="off" spellcheck={false} />}
          </Field>
          <Field label="Headers">
            {(ids) => (
              <textarea
                {...ids}
                rows={1}
                value={headers}
                placeholder="name = value, one on each line"
                onInput={follow("headers")}
              />
            )}
          </Field>
        </Row>
        <div role="status">{problem ? <p class="notice critical">{problem}</p> : <Verdict vhost={vhost} route={route} />}</div>
      </div>
      {topology.truncated && (
        <p class="notice warning">
          There is more than fits in one picture. Focus on an exchange or a queue to see what is around it.
        </p>
      )}
      {topology.vertices.length === 0 ? (
        <Empty>This vhost has no queues, and no exchanges of its own.</Empty>
      ) : (
        <Drawing vhost={vhost} topology={including(topology, route)} route={route} />
      )}
      <p class="quiet">
        Exchanges are round. Queues are square, with their messages and rates. Dashed arrows carry dead letters, and dotted ones
        what an exchange cannot route.
      </p>
    </>
  );
}

function VHostTopology({ vhost }: { vhost: string }) {
  const { query } = usePlace();
  const focus = { exchange: query.get("exchange") ?? undefined, queue: query.get("queue") ?? undefined };
  const loaded = usePoll<Topology>(api(["topology", vhost], focus), { everyMillis: shapeMillis, exact: true });
  const around = focus.queue ?? focus.exchange;
  return (
    <>
      {around !== undefined && (
        <p>
          Around <Name>{exchangeName(around)}</Name>. <a href={href(["topology"], { vhost })}>Show the whole vhost</a>
        </p>
      )}
      <Await loaded={loaded} missing="There is no such exchange, queue or vhost.">
        {(topology) => <Traced vhost={vhost} topology={topology} />}
      </Await>
    </>
  );
}

export function TopologyPage() {
  const vhosts = usePoll<{ name: string }[]>(api(["vhosts"], { columns: "name" }), once);
  const vhost = useVHost() ?? vhosts.data?.[0]?.name;
  const focus = async (entries: Entries) => {
    go(href(["topology"], { vhost, [entries.text("kind")]: entries.text("name") }));
    return "";
  };
  return (
    <>
      <Heading title="Topology">
        <label class="inline">
          Vhost
          <select value={vhost} onInput={(e) => go(href(["topology"], { vhost: e.currentTarget.value }))}>
            <Options choices={vhosts.data?.map((v) => v.name) ?? []} />
          </select>
        </label>
        <Action label="Focus" title="Show what is around" run={focus}>
          <Row>
            <SelectField label="Kind" name="kind" choices={["queue", "exchange"]} />
            <TextField label="Name" name="name" required />
          </Row>
        </Action>
      </Heading>
      {vhost === undefined ? (
        <Await loaded={vhosts}>{() => <Empty>You have no permission in any vhost.</Empty>}</Await>
      ) : (
        <VHostTopology key={vhost} vhost={vhost} />
      )}
    </>
  );
}
