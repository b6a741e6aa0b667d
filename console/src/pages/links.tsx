// Shovels and federation: the state of each link, and the parameters that define them.
import type { ComponentChildren } from "preact";
import { api, create, put, remove } from "../api/client";
import { usePoll } from "../api/poll";
import { isMonitor, isPolicymaker } from "../api/rights";
import type { FederationLink, Parameter, Shovel } from "../api/types";
import { count } from "../lib/format";
import { isLine, isTable, parseExact, type Table, type Value } from "../lib/json";
import { Action, QuickAction } from "../ui/action";
import { Pairs } from "../ui/facts";
import { type Entries, Row, TableField, TextField } from "../ui/fields";
import { Link, Name, vertexHref } from "../ui/links";
import { Await, Heading, Section, State, Tabs } from "../ui/page";
import { byName, DataTable, type TableProps } from "../ui/table";
import { useVHost, VHostField, VHostFilter, vhostColumn, within } from "../ui/vhost";

interface Kind {
  component: string;
  noun: string;
  fields: { key: string; label: string; hint?: string; required?: boolean }[];
  loss: string;
}

const uriHint = "amqp://user:password@host/vhost, or amqp:// for this broker.";

const shovels: Kind = {
  component: "shovel",
  noun: "shovel",
  fields: [
    { key: "src-uri", label: "Source URI", hint: uriHint, required: true },
    { key: "dest-uri", label: "Destination URI", hint: uriHint, required: true },
    { key: "src-queue", label: "Source queue" },
    { key: "dest-queue", label: "Destination queue" },
    { key: "src-exchange", label: "Or source exchange" },
    { key: "dest-exchange", label: "Or destination exchange" },
    { key: "src-exchange-key", label: "Source binding key" },
    { key: "dest-exchange-key", label: "Destination routing key" },
  ],
  loss: "stops, and its definition is lost. What it has not moved stays in its source queue; if its source is an exchange, that is lost.",
};

const upstreams: Kind = {
  component: "federation-upstream",
  noun: "upstream",
  fields: [
    { key: "uri", label: "URI", hint: uriHint, required: true },
    { key: "exchange", label: "Upstream exchange", hint: "Unless given, the federated one's name." },
    { key: "queue", label: "Upstream queue", hint: "Unless given, the federated one's name." },
  ],
  loss: "is lost, and its links stop. Messages that wait upstream for a federated exchange may be lost too.",
};

const tableOf = (p?: Parameter) => (isTable(p?.value) ? p.value : {});

const masked = (_key: string, value: Value) =>
  typeof value === "string" ? value.replace(/(:\/\/[^:/@]*:).*@/s, "$1…@").replace(/([?&]password=)[^&]*/g, "$1…") : value;

const withoutPasswords = (table: Table) => parseExact(JSON.stringify(table, masked)) as Table;

/** Without a parameter, it makes one. */
function EditLink({ kind: { component, noun, fields }, old }: { kind: Kind; old?: Parameter }) {
  const value = tableOf(old);
  const textAt = (key: string) => (isLine(value[key]) && value[key]) || undefined;
  const others = Object.entries(value).filter(([key]) => !fields.some((field) => field.key === key && textAt(key)));
  const save = async (entries: Entries) => {
    const { vhost, name } = old ?? { vhost: entries.text("vhost"), name: entries.text("name") };
    const named = fields.map(({ key }) => [key, entries.text(key)]).filter(([, text]) => text !== "");
    await (old ? put : create)(api(["parameters", component, vhost, name]), {
      value: { ...entries.table("other keys"), ...Object.fromEntries(named) },
    });
    return `Saved the ${noun} ${name}.`;
  };
  return (
    <Action
      label={old ? "Edit" : `New ${noun}`}
      verb="Save"
      tone={old ? undefined : "primary"}
      title={old ? `Edit ${old.name}` : `New ${noun}`}
      run={save}
    >
      <Row>
        {!old && <TextField label="Name" name="name" required />}
        {!old && <VHostField />}
        {fields.map(({ key, label, hint, required }) => (
          <TextField key={key} name={key} label={label} hint={hint} required={required && !old} initial={textAt(key)} />
        ))}
      </Row>
      <TableField label="Other keys" name="other keys" initial={Object.fromEntries(others)} />
    </Action>
  );
}

function Loading<T>({ path, exact, ...table }: TableProps<T> & { path: string[]; exact?: boolean }) {
  return <Await loaded={usePoll<T[]>(api(path), { exact })}>{(items) => <DataTable {...table} items={items} />}</Await>;
}

function Defined({ kind, children }: { kind: Kind; children?: ComponentChildren }) {
  const vhost = useVHost();
  const actions = (p: Parameter) => (
    <>
      <EditLink kind={kind} old={p} />
      <Action
        label="Delete"
        tone="danger"
        title={`Delete this ${kind.noun}?`}
        run={() => remove(api(["parameters", kind.component, p.vhost, p.name])).then(() => `Deleted the ${kind.noun} ${p.name}.`)}
      >
        <p>
          <Name>{p.name}</Name> {kind.loss}
        </p>
      </Action>
    </>
  );
  return (
    <Section title="Definitions" actions={<EditLink kind={kind} />}>
      <Loading<Parameter>
        what={`${kind.noun}s`}
        path={within(["parameters", kind.component], vhost)}
        exact
        identify={byName}
        columns={[
          { label: "Name", cell: (p) => <Name>{p.name}</Name> },
          vhostColumn(vhost),
          { label: "Settings", minor: true, cell: (p) => <Pairs table={withoutPasswords(tableOf(p))} /> },
          { label: "Actions", kind: "actions", cell: actions },
        ]}
      />
      {children}
    </Section>
  );
}

const noted = (main: ComponentChildren, note?: string) => (
  <>
    {main}
    {note && (
      <small>
        <Name>{note}</Name>
      </small>
    )}
  </>
);

const Restart = ({ path }: { path: string[] }) => (
  <QuickAction label="Restart" run={() => remove(api([...path, "restart"])).then(() => "Restarted the link.")} />
);

function Shovels() {
  const vhost = useVHost();
  return (
    <>
      {isMonitor() && (
        <Section title="Status">
          <Loading<Shovel>
            what="running shovels"
            path={within(["shovels"], vhost)}
            identify={byName}
            columns={[
              { label: "Shovel", cell: (s) => noted(<Name>{s.name}</Name>, s.node) },
              vhostColumn(vhost),
              { label: "State", cell: (s) => noted(<State state={s.state} />, s.reason) },
              { label: "From", minor: true, cell: (s) => noted(<Name>{s.src_queue ?? s.src_exchange ?? ""}</Name>, s.src_uri) },
              { label: "To", minor: true, cell: (s) => noted(<Name>{s.dest_queue ?? s.dest_exchange ?? ""}</Name>, s.dest_uri) },
              { label: "Moved", kind: "number", minor: true, cell: (s) => count(s.forwarded) },
              { label: "Actions", kind: "actions", cell: (s) => <Restart path={["shovels", "vhost", s.vhost, s.name]} /> },
            ]}
          />
        </Section>
      )}
      {isPolicymaker() && <Defined kind={shovels} />}
    </>
  );
}

function Federation() {
  const vhost = useVHost();
  const federated = (l: FederationLink) => {
    const name = l[l.type] ?? "";
    return noted(<Link to={vertexHref(l.vhost, { kind: l.type, name })}>{name}</Link>, l.type);
  };
  return (
    <>
      {isMonitor() && (
        <Section title="Status">
          <Loading<FederationLink>
            what="federation links"
            path={within(["federation-links"], vhost)}
            identify={(l) => [l.vhost, l.id, l.node]}
            columns={[
              { label: "Federated", cell: federated },
              vhostColumn(vhost),
              { label: "Upstream", minor: true, cell: (l) => noted(<Name>{l.upstream}</Name>, l.uri) },
              { label: "State", cell: (l) => noted(<State state={l.status} />, l.error) },
              { label: "Moved", kind: "number", minor: true, cell: (l) => count(l.forwarded) },
              {
                label: "Actions",
                kind: "actions",
                cell: (l) => <Restart path={["federation-links", "vhost", l.vhost, l.id, l.node]} />,
              },
            ]}
          />
        </Section>
      )}
      {isPolicymaker() && (
        <Defined kind={upstreams}>
          <p class="quiet">
            An exchange or a queue is federated by a policy with the key <code>federation-upstream</code>.
          </p>
        </Defined>
      )}
    </>
  );
}

export const Links = () => (
  <>
    <Heading title="Links">
      <VHostFilter />
    </Heading>
    <Tabs
      keep={["vhost"]}
      tabs={[
        ["shovels", "Shovels", () => <Shovels />],
        ["federation", "Federation", () => <Federation />],
      ]}
    />
  </>
);
