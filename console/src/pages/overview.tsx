import { api } from "../api/client";
import { usePoll } from "../api/poll";
import { isMonitor } from "../api/rights";
import type { Overview } from "../api/types";
import { count } from "../lib/format";
import { href } from "../lib/location";
import { Tiles } from "../ui/facts";
import { depthPlot, flowPlot, History, useHistoryQuery } from "../ui/history";
import { Await, Heading, Section } from "../ui/page";
import { WorstConcerns } from "./attention";
import { Nodes } from "./cluster";

export function OverviewPage() {
  const loaded = usePoll<Overview>(api(["overview"], useHistoryQuery()));
  return (
    <>
      <Heading title="Overview" />
      <Section title="Needs attention">
        <WorstConcerns />
      </Section>
      <Await loaded={loaded}>
        {({ object_totals: totals, queue_totals, message_stats }) => (
          <>
            <History plots={[flowPlot(message_stats), depthPlot(queue_totals)]} />
            <Tiles
              tiles={[
                ["Messages", count(queue_totals.messages), href(["queues"], { sort: "messages", reverse: 1 })],
                ["Queues", count(totals.queues), href(["queues"])],
                ["Exchanges", count(totals.exchanges), href(["exchanges"])],
                ["Connections", count(totals.connections), href(["connections"])],
                ["Channels", count(totals.channels), href(["channels"])],
                ["Consumers", count(totals.consumers), href(["consumers"])],
              ]}
            />
          </>
        )}
      </Await>
      {isMonitor() && (
        <Section title="Nodes">
          <Nodes />
        </Section>
      )}
    </>
  );
}
