import { api } from "../api/client";
import { usePoll } from "../api/poll";
import type { Channel } from "../api/types";
import { count, rate } from "../lib/format";
import { href } from "../lib/location";
import { Facts } from "../ui/facts";
import { flowPlot, History, useHistoryQuery } from "../ui/history";
import { ChannelLink, ConnectionLink, Name } from "../ui/links";
import { List } from "../ui/list";
import { Await, Heading, Section } from "../ui/page";
import { byName } from "../ui/table";
import { under, useVHost, VHostFilter, vhostColumn } from "../ui/vhost";
import { ConsumerTable } from "./consumers";

const modeOf = (c: Channel) => (c.confirm ? "confirm" : c.transactional ? "transactional" : "plain");

export const ChannelList = ({ path, vhost }: { path: string[]; vhost?: string }) => (
  <List<Channel>
    what="channels"
    path={path}
    identify={byName}
    columns={[
      { label: "Channel", sort: "name", cell: (c) => <ChannelLink name={c.name} /> },
      vhostColumn(vhost),
      { label: "User", sort: "user", minor: true, cell: (c) => <Name>{c.user}</Name> },
      { label: "Mode", minor: true, cell: modeOf },
      { label: "Consumers", sort: "consumer_count", kind: "number", minor: true, cell: (c) => count(c.consumer_count) },
      { label: "Unacked", sort: "messages_unacknowledged", kind: "number", cell: (c) => count(c.messages_unacknowledged) },
      {
        label: "Unconfirmed",
        sort: "messages_unconfirmed",
        kind: "number",
        minor: true,
        cell: (c) => count(c.messages_unconfirmed),
      },
      {
        label: "In",
        sort: "message_stats.publish_details.rate",
        kind: "number",
        cell: (c) => rate(c.message_stats?.publish_details),
      },
      {
        label: "Delivered",
        sort: "message_stats.deliver_get_details.rate",
        kind: "number",
        minor: true,
        cell: (c) => rate(c.message_stats?.deliver_get_details),
      },
    ]}
  />
);

export function Channels() {
  const vhost = useVHost();
  return (
    <>
      <Heading title="Channels">
        <VHostFilter />
      </Heading>
      <ChannelList path={under("channels", vhost)} vhost={vhost} />
    </>
  );
}

export function ChannelPage({ name }: { name: string }) {
  const loaded = usePoll<Channel>(api(["channels", name], useHistoryQuery()));
  return (
    <>
      <Heading title={name} parent={["Channels", href(["channels"])]} vhost={loaded.data?.vhost} />
      <Await loaded={loaded} missing="This channel is closed.">
        {(c) => (
          <>
            <History plots={[flowPlot(c.message_stats)]} />
            <Section title="Details">
              <Facts
                facts={[
                  ["Connection", <ConnectionLink key="link" name={c.connection_details.name} />],
                  ["User", c.user],
                  ["Node", c.node],
                  ["Mode", modeOf(c)],
                  ["Prefetch", c.prefetch_count > 0 ? count(c.prefetch_count) : "no limit"],
                  ["Shared prefetch", c.global_prefetch_count > 0 && count(c.global_prefetch_count)],
                  ["Unacknowledged", count(c.messages_unacknowledged)],
                  ["Unconfirmed", count(c.messages_unconfirmed)],
                  ["Unroutable, dropped", count(c.message_stats?.drop_unroutable)],
                  ["Unroutable, returned", count(c.message_stats?.return_unroutable)],
                ]}
              />
            </Section>
            <Section title="Consumers">
              <ConsumerTable consumers={c.consumer_details} withQueue />
            </Section>
          </>
        )}
      </Await>
    </>
  );
}
