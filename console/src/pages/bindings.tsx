import { api, exchangeSegment, post, remove } from "../api/client";
import { once, usePoll } from "../api/poll";
import type { Binding, Exchange, Vertex } from "../api/types";
import { Action } from "../ui/action";
import { Pairs } from "../ui/facts";
import { type Entries, Row, SelectField, TableField, TextField } from "../ui/fields";
import { ExchangeLink, Link, Name, vertexHref } from "../ui/links";
import { List } from "../ui/list";
import { Section } from "../ui/page";

const pathOf = (vhost: string, source: string, to: Vertex) => [
  "bindings",
  vhost,
  "e",
  exchangeSegment(source),
  to.kind === "queue" ? "q" : "e",
  to.name,
];

export const destinationOf = (b: Binding): Vertex => ({ kind: b.destination_type, name: b.destination });

/** One end is given, and the form asks for the other. */
function Bind({ vhost, from, to }: { vhost: string; from?: string; to?: Vertex }) {
  const bind = async (entries: Entries) => {
    const destination: Vertex = to ?? {
      kind: entries.text("kind") === "queue" ? "queue" : "exchange",
      name: entries.text("destination"),
    };
    await post(api(pathOf(vhost, from ?? entries.text("source"), destination)), {
      routing_key: entries.text("routing_key"),
      arguments: entries.table("arguments"),
    });
    return "Added the binding.";
  };
  return (
    <Action label="New binding" verb="Bind" title="Add a binding" run={bind}>
      {to ? (
        <TextField label="From exchange" name="source" required />
      ) : (
        <Row>
          <SelectField label="To" name="kind" choices={["queue", "exchange"]} />
          <TextField label="Name" name="destination" required />
        </Row>
      )}
      <TextField label="Routing key" name="routing_key" />
      <TableField label="Arguments" name="arguments" />
    </Action>
  );
}

function AutoDeletion({ binding: { vhost, source } }: { binding: Binding }) {
  return usePoll<Exchange>(api(["exchanges", vhost, source]), once).data?.auto_delete ? (
    <p class="notice warning">The exchange is auto-delete: if this is its last binding, it is deleted too.</p>
  ) : null;
}

function Unbind({ binding: b }: { binding: Binding }) {
  const path = api([...pathOf(b.vhost, b.source, destinationOf(b)), b.properties_key]);
  return (
    <Action label="Unbind" tone="danger" title="Remove this binding?" run={() => remove(path).then(() => "Removed the binding.")}>
      <p>
        What matches <code>{b.routing_key || '""'}</code> on <Name>{b.source}</Name> will no longer reach{" "}
        <Name>{b.destination}</Name>. A message that matches no other binding is dropped, or returned if it is mandatory.
      </p>
      <AutoDeletion binding={b} />
    </Action>
  );
}

interface BindingsProps {
  vhost: string;
  path: string[];
  /** The end that all of them have. */
  from?: string;
  to?: Vertex;
}

export function Bindings({ vhost, path, from, to }: BindingsProps) {
  return (
    <Section
      title={to ? `Bindings to this ${to.kind}` : "Bindings from this exchange"}
      actions={from !== "" && <Bind vhost={vhost} from={from} to={to} />}
    >
      <List<Binding>
        what="bindings"
        path={path}
        exact
        searchBy={to ? null : "destination"}
        identify={(b) => [b.source, b.destination_type, b.destination, b.properties_key]}
        columns={[
          to
            ? { label: "From exchange", sort: "source", cell: (b) => <ExchangeLink vhost={vhost} name={b.source} /> }
            : {
                label: "To",
                sort: "destination",
                cell: (b) => (
                  <>
                    {b.destination_type} <Link to={vertexHref(vhost, destinationOf(b))}>{b.destination}</Link>
                  </>
                ),
              },
          { label: "Routing key", sort: "routing_key", cell: (b) => <code>{b.routing_key || '""'}</code> },
          { label: "Arguments", minor: true, cell: (b) => <Pairs table={b.arguments} /> },
          { label: "Actions", kind: "actions", cell: (b) => b.source !== "" && <Unbind binding={b} /> },
        ]}
      />
    </Section>
  );
}
