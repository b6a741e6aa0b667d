import { exchangeSegment } from "../api/client";
import type { Named, Vertex } from "../api/types";
import { href, type Query } from "../lib/location";

export const queueHref = ({ vhost, name }: Named, query?: Query) => href(["queues", vhost, name], query);
export const exchangeHref = ({ vhost, name }: Named, query?: Query) => href(["exchanges", vhost, exchangeSegment(name)], query);
export const vertexHref = (vhost: string, { kind, name }: Vertex) =>
  (kind === "queue" ? queueHref : exchangeHref)({ vhost, name });
export const topologyHref = (vhost: string, { kind, name }: Vertex) => href(["topology"], { vhost, [kind]: name });

export const exchangeName = (name: string) => name || "(default)";

/** Shows a name that someone else chose, so that it cannot reorder or stretch what is around it. */
export const Name = ({ children }: { children: string }) => <bdi class="name">{children}</bdi>;

export const Link = ({ to, children }: { to: string; children: string }) => (
  <a href={to}>
    <Name>{children}</Name>
  </a>
);

export const QueueLink = ({ vhost, name }: Named) => <Link to={queueHref({ vhost, name })}>{name}</Link>;
export const ExchangeLink = ({ vhost, name }: Named) => <Link to={exchangeHref({ vhost, name })}>{exchangeName(name)}</Link>;
export const ConnectionLink = ({ name }: { name: string }) => <Link to={href(["connections", name])}>{name}</Link>;
export const ChannelLink = ({ name }: { name: string }) => <Link to={href(["channels", name])}>{name}</Link>;

export const PolicyLink = ({ vhost, name, operator }: Named & { operator?: boolean }) => (
  <Link to={href(["policies"], { vhost, name, tab: operator ? "operator" : undefined })}>{name}</Link>
);
