import type { Consumer } from "../api/types";
import { count } from "../lib/format";
import { Pairs } from "../ui/facts";
import { ChannelLink, Name, QueueLink } from "../ui/links";
import { List } from "../ui/list";
import { Badge, Heading } from "../ui/page";
import { DataTable, type TableProps } from "../ui/table";
import { useVHost, VHostFilter, within } from "../ui/vhost";

const isFull = (c: Consumer) => c.ack_required && c.prefetch_count > 0 && c.messages_unacknowledged >= c.prefetch_count;

const tableOf = (withQueue: boolean): TableProps<Consumer> => ({
  what: "consumers",
  identify: (c) => [c.channel_details.name, c.consumer_tag, c.queue.name],
  columns: [
    {
      label: "Tag",
      sort: "consumer_tag",
      cell: (c) => (
        <>
          <Name>{c.consumer_tag}</Name> {!c.active && <Badge>standing by</Badge>} {c.exclusive && <Badge>exclusive</Badge>}
          {isFull(c) && <Badge tone="warning">prefetch full</Badge>}
        </>
      ),
    },
    withQueue && { label: "Queue", sort: "queue.name", cell: (c) => <QueueLink {...c.queue} /> },
    {
      label: "Channel",
      sort: "channel_details.name",
      minor: withQueue,
      cell: (c) => c.channel_details.name && <ChannelLink name={c.channel_details.name} />,
    },
    { label: "User", sort: "channel_details.user", minor: true, cell: (c) => <Name>{c.channel_details.user}</Name> },
    { label: "Arguments", minor: true, cell: (c) => <Pairs table={c.arguments} /> },
    {
      label: "Unacked",
      sort: "messages_unacknowledged",
      kind: "number",
      cell: (c) => (c.ack_required ? count(c.messages_unacknowledged) : "auto-ack"),
    },
    {
      label: "Prefetch",
      sort: "prefetch_count",
      kind: "number",
      minor: true,
      cell: (c) => (c.prefetch_count > 0 ? count(c.prefetch_count) : "no limit"),
    },
  ],
});

export const ConsumerTable = ({ consumers = [], withQueue = false }: { consumers?: Consumer[]; withQueue?: boolean }) => (
  <DataTable {...tableOf(withQueue)} items={consumers} />
);

export function Consumers() {
  return (
    <>
      <Heading title="Consumers">
        <VHostFilter />
      </Heading>
      <List {...tableOf(true)} path={within(["consumers"], useVHost())} searchBy="tag" />
    </>
  );
}
