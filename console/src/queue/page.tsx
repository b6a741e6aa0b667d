import { api } from "../api/client";
import { usePoll } from "../api/poll";
import type { Named, Queue } from "../api/types";
import { bytes, count, duration, percent } from "../lib/format";
import { href } from "../lib/location";
import { Bindings } from "../pages/bindings";
import { ConsumerTable } from "../pages/consumers";
import { declaredFacts, Events } from "../pages/declared";
import { EffectiveSettings } from "../settings/effective";
import { Facts, Tiles } from "../ui/facts";
import { depthPlot, flowPlot, History, useHistoryQuery } from "../ui/history";
import { ConnectionLink, topologyHref } from "../ui/links";
import { Await, Heading, Problem, Section, State, Tabs } from "../ui/page";
import { QueueActions, RemoveMessages } from "./actions";
import { MessageBrowser } from "./browser";
import { Groups } from "./groups";
import { RedriveProgress } from "./redrive";

function Summary({ queue: q }: { queue: Queue }) {
  const members = q.members?.map((node) => (q.online?.includes(node) ? node : `${node} (offline)`));
  return (
    <>
      <History plots={[flowPlot(q.message_stats), depthPlot(q)]} />
      <div class="columns">
        <Section title="Details">
          <Facts
            facts={[
              ...declaredFacts(q),
              ["Exclusive to", q.owner_pid_details && <ConnectionLink name={q.owner_pid_details.name} />],
              [members ? "Leader" : "Node", q.leader ?? q.node],
              ["Replicas", members?.join(", ")],
              ["First offset", q.first_offset],
              ["Next offset", q.next_offset],
              [
                "Consumers have room",
                !!q.consumers && q.type !== "stream" && `${percent(q.consumer_utilisation ?? 0)} of the time`,
              ],
              ["Dead letters on their way", !!q.messages_dlx && count(q.messages_dlx)],
              [
                "Routes",
                <a key="routes" href={topologyHref(q.vhost, { kind: "queue", name: q.name })}>
                  Show in the topology
                </a>,
              ],
            ]}
          />
        </Section>
        <Events of={q} />
      </div>
    </>
  );
}

function Figures({ queue: q }: { queue: Queue }) {
  const lengths: [string, string][] =
    q.type === "stream"
      ? [["Messages", count(q.messages)]]
      : [
          ["Ready", count(q.messages_ready)],
          ["Unacked", count(q.messages_unacknowledged)],
          ["Waiting", count(q.messages_delayed)],
        ];
  const oldest = q.oldest_message_age === undefined ? "–" : duration(q.oldest_message_age * 1000);
  return <Tiles tiles={[...lengths, ["Consumers", count(q.consumers)], ["Size", bytes(q.message_bytes)], ["Oldest", oldest]]} />;
}

export function QueuePage({ vhost, name }: Named) {
  const path = ["queues", vhost, name];
  const loaded = usePoll<Queue>(api(path, useHistoryQuery()));
  const isStream = loaded.data?.type === "stream";
  return (
    <>
      <Heading
        title={name}
        parent={isStream ? ["Streams", href(["streams"])] : ["Queues", href(["queues"])]}
        vhost={vhost}
        badges={loaded.data && <State state={loaded.data.state} />}
      >
        {loaded.data && <QueueActions queue={loaded.data} />}
      </Heading>
      <Await loaded={loaded} missing="There is no such queue. It may have been deleted.">
        {(queue) => (
          <>
            {queue.state === "down" && <Problem>No node serves this queue now, so its figures are unknown.</Problem>}
            {!isStream && <RedriveProgress queue={queue} />}
            <Figures queue={queue} />
            <Tabs
              tabs={[
                ["summary", "Summary", () => <Summary queue={queue} />],
                [
                  "messages",
                  "Messages",
                  () => (
                    <MessageBrowser
                      vhost={vhost}
                      name={name}
                      isStream={isStream}
                      actions={!isStream && <RemoveMessages queue={queue} />}
                    />
                  ),
                ],
                isStream && ["groups", "Groups", () => <Groups stream={queue} />],
                ["consumers", "Consumers", () => <ConsumerTable consumers={queue.consumer_details} />],
                [
                  "bindings",
                  "Bindings",
                  () => <Bindings vhost={vhost} path={[...path, "bindings"]} to={{ kind: "queue", name }} />,
                ],
                ["settings", "Settings", () => <EffectiveSettings queue={queue} />],
              ]}
            />
          </>
        )}
      </Await>
    </>
  );
}
