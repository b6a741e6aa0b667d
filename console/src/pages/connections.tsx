import { api, identity, request } from "../api/client";
import { usePoll } from "../api/poll";
import { isAdministrator } from "../api/rights";
import type { Connection } from "../api/types";
import { bytes, count, duration, moment, plural, relative } from "../lib/format";
import { go, href } from "../lib/location";
import { Action } from "../ui/action";
import { Facts, factsOf } from "../ui/facts";
import { type Entries, TextField } from "../ui/fields";
import { History, trafficPlot, useHistoryQuery } from "../ui/history";
import { ConnectionLink, Name } from "../ui/links";
import { List } from "../ui/list";
import { Await, Heading, Section, State } from "../ui/page";
import { byName } from "../ui/table";
import { under, useVHost, VHostFilter, vhostColumn } from "../ui/vhost";
import { ChannelList } from "./channels";

export function Connections() {
  const vhost = useVHost();
  return (
    <>
      <Heading title="Connections">
        <VHostFilter />
      </Heading>
      <List<Connection>
        what="connections"
        path={under("connections", vhost)}
        searchBy="name or address"
        identify={byName}
        columns={[
          {
            label: "Connection",
            sort: "name",
            cell: (c) => (
              <>
                <ConnectionLink name={c.name} />
                {c.user_provided_name && (
                  <small>
                    <Name>{c.user_provided_name}</Name>
                  </small>
                )}
              </>
            ),
          },
          vhostColumn(vhost),
          { label: "User", sort: "user", minor: true, cell: (c) => <Name>{c.user}</Name> },
          { label: "State", sort: "state", cell: (c) => <State state={c.state} /> },
          { label: "TLS", sort: "ssl", minor: true, cell: (c) => c.ssl_protocol ?? "no" },
          { label: "Channels", sort: "channels", kind: "number", minor: true, cell: (c) => count(c.channels) },
          {
            label: "From client",
            sort: "recv_oct_details.rate",
            kind: "number",
            minor: true,
            cell: (c) => `${bytes(c.recv_oct_details?.rate)}/s`,
          },
          {
            label: "To client",
            sort: "send_oct_details.rate",
            kind: "number",
            minor: true,
            cell: (c) => `${bytes(c.send_oct_details?.rate)}/s`,
          },
          { label: "Opened", sort: "connected_at", kind: "number", minor: true, cell: (c) => relative(c.connected_at) },
        ]}
      />
    </>
  );
}

/** A header holds bytes, which fetch takes as one character each. */
const asHeader = (text: string) => String.fromCharCode(...new TextEncoder().encode(text));

function Close({ connection: c }: { connection: Connection }) {
  const close = async (entries: Entries) => {
    await request("DELETE", api(["connections", c.name]), { headers: { "X-Reason": asHeader(entries.text("reason")) } });
    go(href(["connections"]));
    return "Closed the connection.";
  };
  return (
    <Action label="Close" verb="Close the connection" tone="danger" title="Close this connection?" run={close}>
      <p>
        The client loses its {plural(c.channels, "channel")}, and its exclusive queues with their messages. What it has not
        acknowledged is delivered again.
      </p>
      <TextField label="Reason" name="reason" hint="The client is told this." initial="Closed from the console" />
    </Action>
  );
}

export function ConnectionPage({ name }: { name: string }) {
  const loaded = usePoll<Connection>(api(["connections", name], useHistoryQuery()));
  const known = loaded.data;
  return (
    <>
      <Heading
        title={name}
        parent={["Connections", href(["connections"])]}
        vhost={known?.vhost}
        badges={known && <State state={known.state} />}
      >
        {known && (isAdministrator() || known.user === identity.value?.name) && <Close connection={known} />}
      </Heading>
      <Await loaded={loaded} missing="This connection is closed.">
        {(c) => (
          <>
            <History plots={[trafficPlot(c)]} />
            <Section title="Channels">
              <ChannelList path={["connections", name, "channels"]} vhost={c.vhost} />
            </Section>
            <div class="columns">
              <Section title="Details">
                <Facts
                  facts={[
                    ["Client's name", c.user_provided_name],
                    ["User", `${c.user}, by ${c.auth_mechanism}`],
                    ["Node", c.node],
                    ["Opened", moment(c.connected_at)],
                    ["Protocol", c.protocol],
                    ["Heartbeat", c.timeout > 0 ? duration(c.timeout * 1000) : "off"],
                    ["Largest frame", bytes(c.frame_max)],
                    ["Most channels", count(c.channel_max)],
                    ["TLS", c.ssl ? `${c.ssl_protocol}, ${c.ssl_cipher}` : "no"],
                    ["Certificate", c.peer_cert_subject],
                    ["Valid", c.peer_cert_validity],
                  ]}
                />
              </Section>
              <Section title="Client properties">
                <Facts facts={factsOf(c.client_properties)} />
              </Section>
            </div>
          </>
        )}
      </Await>
    </>
  );
}
