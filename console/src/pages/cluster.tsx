import type { ComponentChildren } from "preact";
import { api, put, remove } from "../api/client";
import { usePoll } from "../api/poll";
import { isAdministrator } from "../api/rights";
import type { Cluster, Node, Overview, Replica, ReplicaGroup } from "../api/types";
import { bytes, count, duration, plural } from "../lib/format";
import { Action, QuickAction } from "../ui/action";
import { Facts } from "../ui/facts";
import { TextField } from "../ui/fields";
import { Name } from "../ui/links";
import { Await, Badge, Empty, Heading, Section, State } from "../ui/page";
import { byName, DataTable } from "../ui/table";
import { replicaLagMin } from "./findings";

const withLimit = (figure: string, limit: string, known: unknown) => (
  <>
    {figure}
    {known !== undefined && <small>{limit}</small>}
  </>
);

export function Nodes({ actions }: { actions?: (node: Node) => ComponentChildren }) {
  return (
    <Await loaded={usePoll<Node[]>(api(["nodes"]))}>
      {(nodes) => (
        <DataTable
          what="nodes"
          items={nodes}
          identify={byName}
          columns={[
            { label: "Node", cell: (n) => <Name>{n.name}</Name> },
            {
              label: "State",
              cell: (n) => (
                <>
                  <State state={!n.running ? "down" : n.being_drained ? "drained" : "running"} />
                  {n.disk_free_alarm && <Badge tone="critical">disk alarm</Badge>}
                </>
              ),
            },
            {
              label: "Memory",
              kind: "number",
              minor: true,
              cell: (n) => withLimit(bytes(n.mem_used), `of ${bytes(n.mem_limit)}`, n.mem_limit),
            },
            {
              label: "Free disk",
              kind: "number",
              cell: (n) => withLimit(bytes(n.disk_free), `alarm at ${bytes(n.disk_free_limit)}`, n.disk_free_limit),
            },
            {
              label: "Descriptors",
              kind: "number",
              minor: true,
              cell: (n) => withLimit(count(n.fd_used), `of ${count(n.fd_total)}`, n.fd_total),
            },
            { label: "Uptime", kind: "number", minor: true, cell: (n) => (n.uptime === undefined ? "–" : duration(n.uptime)) },
            actions !== undefined && { label: "Actions", kind: "actions", cell: actions },
          ]}
        />
      )}
    </Await>
  );
}

function NodeActions({ node: { name, running, being_drained } }: { node: Node }) {
  const drain = api(["nodes", name, "drain"]);
  const forget = (
    <Action
      label="Forget"
      tone="danger"
      title="Forget this node?"
      run={() => remove(api(["nodes", name])).then(() => `Forgot ${name}.`)}
    >
      <p>
        <Name>{name}</Name> leaves the cluster for good. Its replicas are given up, and it cannot return with the data that it
        has.
      </p>
    </Action>
  );
  if (!running) return forget;
  if (being_drained)
    return (
      <>
        <QuickAction label="Revive" run={() => remove(drain).then(() => `Revived ${name}.`)} />
        {forget}
      </>
    );
  return (
    <Action label="Drain" tone="danger" title="Drain this node?" run={() => put(drain).then(() => `Drained ${name}.`)}>
      <p>
        <Name>{name}</Name> hands what it leads to other nodes and closes its clients' connections, and takes no new ones until it
        is revived. Their exclusive queues are lost, and what they have not acknowledged is delivered again.
      </p>
    </Action>
  );
}

const byNode = (a: { node: string }, b: { node: string }) => a.node.localeCompare(b.node);

function ReplicaState({ replica: r, leads }: { replica: Replica; leads: boolean }) {
  const state = !r.online ? "offline" : leads ? "leader" : r.catching_up ? "catching up" : r.voter ? "follower" : "learner";
  const lagging = r.catching_up || r.lag >= replicaLagMin;
  return (
    <Badge tone={!r.online ? "critical" : lagging ? "warning" : leads ? "good" : undefined}>
      {r.node}: {state}
      {r.lag > 0 && `, ${plural(r.lag, "record")} behind`}
    </Badge>
  );
}

const Groups = ({ groups }: { groups: ReplicaGroup[] }) => (
  <DataTable
    what="replica groups"
    items={groups}
    identify={byName}
    columns={[
      {
        label: "Group",
        cell: (g) => (
          <>
            {g.name} {g.leader === "" && <Badge tone="critical">no leader</Badge>}
          </>
        ),
      },
      {
        label: "Replicas",
        cell: (g) => (
          <span class="pairs">
            {g.replicas.toSorted(byNode).map((r) => (
              <ReplicaState key={r.node} replica={r} leads={r.node === g.leader} />
            ))}
          </span>
        ),
      },
      { label: "Term", kind: "number", minor: true, cell: (g) => count(g.term) },
      { label: "Committed", kind: "number", minor: true, cell: (g) => count(g.committed) },
    ]}
  />
);

export function ClusterPage() {
  const cluster = usePoll<Cluster>(api(["cluster"]));
  const overview = usePoll<Overview>(api(["overview"], { columns: "cluster_name,product_version,listeners" }));
  const alone = cluster.data?.clustered === false;
  return (
    <>
      <Heading title="Cluster">
        {isAdministrator() && (
          <Action
            label="Rename"
            title="Rename the cluster"
            run={(e) => put(api(["cluster-name"]), { name: e.text("name") }).then(() => "Renamed the cluster.")}
          >
            <TextField label="Name" name="name" required initial={overview.data?.cluster_name} />
          </Action>
        )}
      </Heading>
      <Section title="Nodes">
        <Nodes actions={cluster.data?.clustered && isAdministrator() ? (node) => <NodeActions node={node} /> : undefined} />
      </Section>
      <Section title="Replicas">
        {alone ? (
          <Empty>This node is not in a cluster, so its data has no replicas.</Empty>
        ) : (
          <Await loaded={cluster}>{({ groups = [] }) => <Groups groups={groups} />}</Await>
        )}
      </Section>
      <Section title="About">
        <Await loaded={overview}>
          {({ cluster_name, product_version, listeners = [] }) => (
            <Facts
              facts={[
                ["Name", cluster_name],
                ["Version", product_version],
                [
                  "Peers",
                  cluster.data?.clustered &&
                    cluster.data.nodes
                      ?.toSorted((a, b) => a.name.localeCompare(b.name))
                      .map((n) => <div key={n.name}>{`${n.name} at ${n.address}`}</div>),
                ],
                [
                  "Listeners",
                  listeners
                    .toSorted(byNode)
                    .map((l) => `${l.node}: ${l.protocol} at ${l.ip_address} port ${l.port}`)
                    .map((text) => <div key={text}>{text}</div>),
                ],
              ]}
            />
          )}
        </Await>
      </Section>
    </>
  );
}
