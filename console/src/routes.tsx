import type { ComponentChildren } from "preact";
import { isAdministrator, isMonitor, isPolicymaker } from "./api/rights";
import { AttentionPage } from "./pages/attention";
import { ChannelPage, Channels } from "./pages/channels";
import { ClusterPage } from "./pages/cluster";
import { ConnectionPage, Connections } from "./pages/connections";
import { Consumers } from "./pages/consumers";
import { Definitions } from "./pages/definitions";
import { ExchangePage, Exchanges } from "./pages/exchanges";
import { Links } from "./pages/links";
import { OverviewPage } from "./pages/overview";
import { Policies } from "./pages/policies";
import { Queues, Streams } from "./pages/queues";
import { UserPage, Users } from "./pages/users";
import { VHostPage, VHosts } from "./pages/vhosts";
import { QueuePage } from "./queue/page";
import { TopologyPage } from "./topology/page";
import { Empty, Heading } from "./ui/page";

export interface Area {
  /** The first segment of its URLs. */
  id: string;
  label: string;
  /** Takes the segments after the first. */
  view: (...names: string[]) => ComponentChildren;
  allowed?: () => boolean;
}

export const menu: [heading: string, areas: Area[]][] = [
  [
    "Watch",
    [
      { id: "", label: "Overview", view: () => <OverviewPage /> },
      { id: "attention", label: "Attention", view: () => <AttentionPage /> },
      { id: "topology", label: "Topology", view: () => <TopologyPage /> },
    ],
  ],
  [
    "Messages",
    [
      {
        id: "queues",
        label: "Queues",
        view: (vhost, name) => (vhost && name ? <QueuePage vhost={vhost} name={name} /> : <Queues />),
      },
      { id: "streams", label: "Streams", view: () => <Streams /> },
      {
        id: "exchanges",
        label: "Exchanges",
        view: (vhost, name) => (vhost && name ? <ExchangePage vhost={vhost} name={name} /> : <Exchanges />),
      },
      { id: "policies", label: "Policies", view: () => <Policies /> },
      { id: "links", label: "Links", allowed: () => isMonitor() || isPolicymaker(), view: () => <Links /> },
    ],
  ],
  [
    "Clients",
    [
      { id: "connections", label: "Connections", view: (name) => (name ? <ConnectionPage name={name} /> : <Connections />) },
      { id: "channels", label: "Channels", view: (name) => (name ? <ChannelPage name={name} /> : <Channels />) },
      { id: "consumers", label: "Consumers", view: () => <Consumers /> },
    ],
  ],
  [
    "Broker",
    [
      { id: "cluster", label: "Cluster", allowed: isMonitor, view: () => <ClusterPage /> },
      { id: "vhosts", label: "Vhosts", view: (name) => (name ? <VHostPage name={name} /> : <VHosts />) },
      { id: "users", label: "Users", allowed: isAdministrator, view: (name) => (name ? <UserPage name={name} /> : <Users />) },
      { id: "definitions", label: "Definitions", allowed: isAdministrator, view: () => <Definitions /> },
    ],
  ],
];

export const areaOf = ([id = ""]: string[]) => menu.flatMap(([, areas]) => areas).find((area) => area.id === id);

export const isAllowed = (area: Area) => area.allowed?.() ?? true;

export function View({ segments }: { segments: string[] }) {
  const area = areaOf(segments);
  if (area && isAllowed(area)) return <>{area.view(...segments.slice(1))}</>;
  return (
    <>
      <Heading title={area?.label ?? "No such page"} />
      <Empty>{area ? "Your user's tags do not allow this page." : "The console has no page at this address."}</Empty>
    </>
  );
}
