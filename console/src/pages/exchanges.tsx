import { useState } from "preact/hooks";
import { api, exchangeSegment, put, remove } from "../api/client";
import { once, usePoll } from "../api/poll";
import type { Exchange, Named, Overview } from "../api/types";
import { count, plural, rate, yesNo } from "../lib/format";
import { go, href } from "../lib/location";
import { MessageBrowser } from "../queue/browser";
import { Action } from "../ui/action";
import { Facts } from "../ui/facts";
import { CheckField, type Entries, NumberField, Row, SelectField, TableField, TextField } from "../ui/fields";
import { History, ratePlot, useHistoryQuery } from "../ui/history";
import { ExchangeLink, exchangeHref, exchangeName, Name, topologyHref } from "../ui/links";
import { List } from "../ui/list";
import { Await, Heading, Section, Tabs } from "../ui/page";
import { byName } from "../ui/table";
import { useVHost, VHostField, VHostFilter, vhostColumn, within } from "../ui/vhost";
import { Bindings } from "./bindings";
import { declaredFacts, Events, policyOf } from "./declared";
import { Publish } from "./publish";

const delayed = "x-delayed-message";
const deduplicated = "x-message-deduplication";

async function declare(entries: Entries): Promise<string> {
  const exchange = { vhost: entries.text("vhost"), name: entries.text("name") };
  await put(api(["exchanges", exchange.vhost, exchange.name]), {
    type: entries.text("type"),
    durable: entries.has("durable"),
    auto_delete: entries.has("auto_delete"),
    internal: entries.has("internal"),
    arguments: {
      "alternate-exchange": entries.text("alternate") || undefined,
      "x-delayed-type": entries.text("routing") || undefined,
      "x-cache-size": entries.number("keys"),
      ...entries.table("arguments"),
    },
  });
  go(exchangeHref(exchange));
  return `Declared ${exchange.name}.`;
}

function ExchangeFields() {
  const [type, setType] = useState("direct");
  const types = usePoll<Overview>(api(["overview"], { columns: "exchange_types" }), once).data?.exchange_types.map(
    (t) => t.name,
  ) ?? [type];
  return (
    <>
      <Row>
        <TextField label="Name" name="name" required />
        <VHostField />
        <SelectField label="Type" name="type" initial="direct" choices={types} onChange={setType} />
        {type === delayed && (
          <SelectField label="Routes as" name="routing" choices={types.filter((t) => t !== delayed && t !== deduplicated)} />
        )}
        {type === deduplicated && <NumberField label="Keys to remember" name="keys" min={1} required />}
        <TextField label="Alternate exchange" name="alternate" hint="Takes what this one cannot route." />
      </Row>
      <div class="checks">
        <CheckField label="Durable" name="durable" initial />
        <CheckField label="Auto-delete" name="auto_delete" />
        <CheckField label="Internal" name="internal" />
      </div>
      <TableField label="Other arguments" name="arguments" />
    </>
  );
}

const unroutable = ({ message_stats: s }: Exchange) => (s?.drop_unroutable ?? 0) + (s?.return_unroutable ?? 0);

export function Exchanges() {
  const vhost = useVHost();
  return (
    <>
      <Heading title="Exchanges">
        <VHostFilter />
        <Action label="New exchange" verb="Declare" tone="primary" title="Declare an exchange" run={declare}>
          <ExchangeFields />
        </Action>
      </Heading>
      <List<Exchange>
        what="exchanges"
        path={within(["exchanges"], vhost)}
        identify={byName}
        columns={[
          { label: "Name", sort: "name", cell: (x) => <ExchangeLink {...x} /> },
          vhostColumn(vhost),
          { label: "Type", sort: "type", cell: (x) => x.type },
          { label: "Policy", sort: "policy", minor: true, cell: policyOf },
          {
            label: "In",
            sort: "message_stats.publish_in_details.rate",
            kind: "number",
            cell: (x) => rate(x.message_stats?.publish_in_details),
          },
          {
            label: "Out",
            sort: "message_stats.publish_out_details.rate",
            kind: "number",
            minor: true,
            cell: (x) => rate(x.message_stats?.publish_out_details),
          },
          { label: "Unroutable", kind: "number", minor: true, cell: (x) => count(unroutable(x)) },
        ]}
      />
    </>
  );
}

function DeleteExchange({ exchange: x }: { exchange: Exchange }) {
  const run = async () => {
    await remove(api(["exchanges", x.vhost, x.name]));
    go(href(["exchanges"]));
    return `Deleted ${x.name}.`;
  };
  return (
    <Action label="Delete" tone="danger" title="Delete this exchange?" run={run}>
      <p>
        <Name>{x.name}</Name> is lost with all its bindings
        {x.messages_delayed ? ` and its ${plural(x.messages_delayed, "waiting message")}` : ""}. A client that publishes to it
        will have its channel closed.
      </p>
    </Action>
  );
}

function Summary({ exchange: x }: { exchange: Exchange }) {
  const stats = x.message_stats ?? {};
  const plot = ratePlot([
    ["In", stats.publish_in_details],
    ["Out", stats.publish_out_details],
    ["Dropped", stats.drop_unroutable_details],
    ["Returned", stats.return_unroutable_details],
  ]);
  return (
    <>
      <History plots={[plot]} />
      <Section title="Details">
        <Facts
          facts={[
            ...declaredFacts(x),
            ["Internal", yesNo(x.internal)],
            ["Unroutable so far", count(unroutable(x))],
            ["Waiting", x.type === delayed && count(x.messages_delayed)],
          ]}
        />
      </Section>
      <Events of={x} />
    </>
  );
}

export function ExchangePage({ vhost, name: segment }: Named) {
  const name = segment === exchangeSegment("") ? "" : segment;
  const path = ["exchanges", vhost, segment];
  const loaded = usePoll<Exchange>(api(path, useHistoryQuery()));
  const x = loaded.data;
  return (
    <>
      <Heading title={exchangeName(name)} parent={["Exchanges", href(["exchanges"])]} vhost={vhost}>
        {x && (
          <a class="button" href={topologyHref(vhost, { kind: "exchange", name })}>
            Trace a route
          </a>
        )}
        {x && !x.internal && <Publish vhost={vhost} exchange={name} />}
        {x && !segment.startsWith("amq.") && <DeleteExchange exchange={x} />}
      </Heading>
      <Await loaded={loaded} missing="There is no such exchange. It may have been deleted.">
        {(exchange) => (
          <Tabs
            tabs={[
              ["summary", "Summary", () => <Summary exchange={exchange} />],
              ["bindings", "Bindings", () => <Bindings vhost={vhost} path={[...path, "bindings", "source"]} from={name} />],
              name !== "" && [
                "sources",
                "Sources",
                () => <Bindings vhost={vhost} path={[...path, "bindings", "destination"]} to={{ kind: "exchange", name }} />,
              ],
              exchange.type === delayed && [
                "messages",
                "Waiting messages",
                () => <MessageBrowser vhost={vhost} name={`amq.delayed.${name}`} />,
              ],
            ]}
          />
        )}
      </Await>
    </>
  );
}
