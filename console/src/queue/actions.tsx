import { api, post, put, queuePath, remove } from "../api/client";
import { once, usePoll } from "../api/poll";
import type { Queue, Setting } from "../api/types";
import { plural } from "../lib/format";
import { textOf } from "../lib/json";
import { go, href } from "../lib/location";
import { Publish } from "../pages/publish";
import { Action, QuickAction } from "../ui/action";
import { type Entries, NumberField, Row, SelectField } from "../ui/fields";
import { exchangeName, Name } from "../ui/links";
import { Await } from "../ui/page";
import { StartRedrive } from "./redrive";

/** The figures of a queue that is down are unknown, which is not the same as none. */
const Loss = ({ of: counts }: { of: (number | undefined)[] }) => (
  <strong>
    {counts[0] === undefined
      ? "all its messages"
      : plural(
          counts.reduce<number>((sum, n) => sum + (n ?? 0), 0),
          "message",
        )}
  </strong>
);

function Purge({ queue: q }: { queue: Queue }) {
  return (
    <Action
      label="Purge"
      tone="danger"
      title="Purge this queue?"
      run={() => remove(queuePath(q, "contents")).then(() => `Purged ${q.name}.`)}
    >
      <p>
        <Name>{q.name}</Name> loses <Loss of={[q.messages_ready, q.messages_delayed, q.messages_dlx]} /> for good, and any that
        come before you confirm. They are not dead-lettered. Unacknowledged ones stay.
      </p>
    </Action>
  );
}

function Delete({ queue: q }: { queue: Queue }) {
  const noun = q.type === "stream" ? "stream" : "queue";
  const run = async () => {
    // If the dialog says that no message is lost, the broker must see to that.
    const empty = noun === "queue" && q.messages === 0 && !q.messages_dlx;
    await remove(api(["queues", q.vhost, q.name], { "if-empty": empty ? "true" : undefined }));
    go(href([`${noun}s`]));
    return `Deleted ${q.name}.`;
  };
  return (
    <Action label="Delete" tone="danger" title={`Delete this ${noun}?`} run={run}>
      <p>
        <Name>{q.name}</Name> is lost for good, with <Loss of={[q.messages, q.messages_dlx]} />
        {noun === "stream" && ", its groups"} and its bindings.
        {!!q.consumers && ` ${plural(q.consumers, "consumer is", "consumers are")} cancelled.`}
      </p>
    </Action>
  );
}

function FateOfRemoved({ queue }: { queue: Queue }) {
  const describe = (settings: Setting[]) => {
    const exchange = settings.find((s) => s.name === "x-dead-letter-exchange")?.value ?? null;
    return exchange === null ? (
      <p>
        The queue has no dead-letter exchange, so they are <strong>lost for good</strong> either way.
      </p>
    ) : (
      <p>
        Rejected ones go to the dead-letter exchange <Name>{exchangeName(textOf(exchange))}</Name>. Acknowledged ones are{" "}
        <strong>lost for good</strong>.
      </p>
    );
  };
  return <Await loaded={usePoll<Setting[]>(queuePath(queue, "settings"), once)}>{describe}</Await>;
}

export function RemoveMessages({ queue }: { queue: Queue }) {
  const run = async (entries: Entries) => {
    const asked = { count: entries.number("count"), ackmode: entries.text("mode"), encoding: "base64", truncate: 0 };
    const { length } = await post<unknown[]>(queuePath(queue, "get"), asked);
    if (length === 0)
      throw new Error(`Nothing was removed: ${queue.state === "paused" ? "the queue is paused" : "no message is ready"}.`);
    return `Removed ${plural(length, "message")}.`;
  };
  return (
    <Action label="Remove from the head" verb="Remove" tone="danger" title="Remove the first messages?" run={run}>
      <Row>
        <NumberField label="How many" name="count" initial={1} min={1} max={100_000} required />
        <SelectField
          label="How"
          name="mode"
          choices={[
            ["reject_requeue_false", "Reject"],
            ["ack_requeue_false", "Acknowledge"],
          ]}
        />
      </Row>
      <p>This takes the ready messages that are first when you confirm.</p>
      <FateOfRemoved queue={queue} />
      {!!queue.messages_unacknowledged && (
        <p class="notice warning">
          This passes over the {plural(queue.messages_unacknowledged, "unacknowledged message")} at the top of the list, and takes
          what comes after. To get at those, first stop the consumers that hold them.
        </p>
      )}
    </Action>
  );
}

export function QueueActions({ queue: q }: { queue: Queue }) {
  return (
    <>
      <Publish vhost={q.vhost} queue={q.name} />
      {q.type !== "stream" && (
        <>
          {q.state === "paused" ? (
            <QuickAction label="Resume" run={() => put(queuePath(q, "resume")).then(() => "Deliveries have resumed.")} />
          ) : (
            <QuickAction
              label="Pause"
              run={() => put(queuePath(q, "pause")).then(() => "The queue takes messages, and delivers none.")}
            />
          )}
          <StartRedrive queue={q} />
          <Purge queue={q} />
        </>
      )}
      <Delete queue={q} />
    </>
  );
}
