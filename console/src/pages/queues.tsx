import { useState } from "preact/hooks";
import { api, put } from "../api/client";
import type { Queue } from "../api/types";
import { bytes, count, duration, rate } from "../lib/format";
import { go } from "../lib/location";
import { SettingsFields, settingsIn } from "../settings/fields";
import { Action } from "../ui/action";
import { CheckField, type Entries, Row, SelectField, TextField } from "../ui/fields";
import { QueueLink, queueHref } from "../ui/links";
import { List } from "../ui/list";
import { Heading, State } from "../ui/page";
import { byName, type Column } from "../ui/table";
import { useVHost, VHostField, VHostFilter, vhostColumn, within } from "../ui/vhost";
import { policyOf } from "./declared";

async function declare(entries: Entries, type: string): Promise<string> {
  const queue = { vhost: entries.text("vhost"), name: entries.text("name") };
  await put(api(["queues", queue.vhost, queue.name]), {
    durable: type === "stream" || entries.has("durable"),
    auto_delete: entries.has("auto_delete"),
    arguments: { ...(type && { "x-queue-type": type }), ...settingsIn(entries, type === "stream" ? "stream" : "queue") },
  });
  go(queueHref(queue));
  return `Declared ${queue.name}.`;
}

const NameFields = () => (
  <Row>
    <TextField label="Name" name="name" required />
    <VHostField />
  </Row>
);

function QueueFields() {
  const [type, setType] = useState("");
  return (
    <>
      <NameFields />
      <Row>
        <SelectField label="Type" name="type" choices={[["", "The vhost's default"], "classic", "quorum"]} onChange={setType} />
        <div class="checks">
          <CheckField label="Durable" name="durable" initial />
          {type !== "quorum" && <CheckField label="Auto-delete" name="auto_delete" />}
        </div>
      </Row>
      <SettingsFields target="queue" />
    </>
  );
}

const nameColumn: Column<Queue> = {
  label: "Name",
  sort: "name",
  cell: (q) => (
    <>
      <QueueLink {...q} /> {q.state !== "running" && <State state={q.state} />}
    </>
  ),
};

const consumersColumn: Column<Queue> = { label: "Consumers", sort: "consumers", kind: "number", cell: (q) => count(q.consumers) };
const policyColumn: Column<Queue> = { label: "Policy", sort: "policy", minor: true, cell: policyOf };

const rateColumn = (label: string, figure: "publish" | "deliver_get" | "ack"): Column<Queue> => ({
  label,
  sort: `message_stats.${figure}_details.rate`,
  kind: "number",
  minor: true,
  cell: (q) => (q.state === "down" ? "–" : rate(q.message_stats?.[`${figure}_details`])),
});

export function Queues() {
  const vhost = useVHost();
  return (
    <>
      <Heading title="Queues">
        <VHostFilter />
        <Action label="New queue" verb="Declare" tone="primary" title="Declare a queue" run={(e) => declare(e, e.text("type"))}>
          <QueueFields />
        </Action>
      </Heading>
      <List<Queue>
        what="queues"
        path={within(["queues"], vhost)}
        identify={byName}
        columns={[
          nameColumn,
          vhostColumn(vhost),
          { label: "Type", sort: "type", minor: true, cell: (q) => q.type },
          policyColumn,
          { label: "Ready", sort: "messages_ready", kind: "number", cell: (q) => count(q.messages_ready) },
          {
            label: "Unacked",
            sort: "messages_unacknowledged",
            kind: "number",
            minor: true,
            cell: (q) => count(q.messages_unacknowledged),
          },
          { label: "Waiting", sort: "messages_delayed", kind: "number", minor: true, cell: (q) => count(q.messages_delayed) },
          { label: "Total", sort: "messages", kind: "number", minor: true, cell: (q) => count(q.messages) },
          consumersColumn,
          rateColumn("In", "publish"),
          rateColumn("Delivered", "deliver_get"),
          rateColumn("Acked", "ack"),
        ]}
      />
    </>
  );
}

export function Streams() {
  const vhost = useVHost();
  return (
    <>
      <Heading title="Streams">
        <VHostFilter />
        <Action label="New stream" verb="Declare" tone="primary" title="Declare a stream" run={(e) => declare(e, "stream")}>
          <NameFields />
          <SettingsFields target="stream" />
        </Action>
      </Heading>
      <List<Queue>
        what="streams"
        path={within(["streams"], vhost)}
        identify={byName}
        columns={[
          nameColumn,
          vhostColumn(vhost),
          policyColumn,
          { label: "Messages", sort: "messages", kind: "number", cell: (q) => count(q.messages) },
          { label: "Size", sort: "message_bytes", kind: "number", minor: true, cell: (q) => bytes(q.message_bytes) },
          {
            label: "Oldest",
            sort: "oldest_message_age",
            kind: "number",
            minor: true,
            cell: (q) => (q.oldest_message_age ? duration(q.oldest_message_age * 1000) : "–"),
          },
          consumersColumn,
          rateColumn("In", "publish"),
          rateColumn("Delivered", "deliver_get"),
        ]}
      />
    </>
  );
}
