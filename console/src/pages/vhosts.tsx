import { api, create, put, remove, request } from "../api/client";
import { usePoll } from "../api/poll";
import { isAdministrator } from "../api/rights";
import type { VHost } from "../api/types";
import { count, plural, rate } from "../lib/format";
import { go, href } from "../lib/location";
import { Action, QuickAction } from "../ui/action";
import { Facts } from "../ui/facts";
import { type Entries, SelectField, TextField } from "../ui/fields";
import { depthPlot, flowPlot, History, useHistoryQuery } from "../ui/history";
import { Link, Name } from "../ui/links";
import { List } from "../ui/list";
import { Await, Badge, Heading } from "../ui/page";
import { byName } from "../ui/table";
import { Access } from "./permissions";

/** Without a vhost, it makes one. */
function EditVHost({ vhost }: { vhost?: VHost }) {
  const save = async (entries: Entries) => {
    const name = vhost?.name ?? entries.text("name");
    const settings = {
      description: entries.text("description"),
      tags: entries.text("tags"),
      default_queue_type: entries.text("type"),
    };
    await (vhost ? put : create)(api(["vhosts", name]), settings);
    go(href(["vhosts", name]));
    return `Saved the vhost ${name}.`;
  };
  return (
    <Action
      label={vhost ? "Edit" : "New vhost"}
      verb="Save"
      tone={vhost ? undefined : "primary"}
      title={vhost ? `Edit ${vhost.name}` : "Add a vhost"}
      run={save}
    >
      {!vhost && <TextField label="Name" name="name" required />}
      <TextField label="Description" name="description" initial={vhost?.description} />
      <TextField label="Tags" name="tags" hint="Separated by commas." initial={vhost?.tags?.join(", ")} />
      <SelectField
        label="Default queue type"
        name="type"
        choices={[["", "The broker's"], "classic", "quorum", "stream"]}
        initial={vhost?.inherits_queue_type ? "" : vhost?.default_queue_type}
      />
    </Action>
  );
}

export const VHosts = () => (
  <>
    <Heading title="Vhosts">{isAdministrator() && <EditVHost />}</Heading>
    <List<VHost>
      what="vhosts"
      path={["vhosts"]}
      identify={byName}
      empty="You have no permission in any vhost."
      columns={[
        {
          label: "Name",
          sort: "name",
          cell: ({ name }) => (
            <Link to={isAdministrator() ? href(["vhosts", name]) : href(["queues"], { vhost: name })}>{name}</Link>
          ),
        },
        { label: "Description", minor: true, cell: (v) => <Name>{v.description}</Name> },
        { label: "Ready", sort: "messages_ready", kind: "number", cell: (v) => count(v.messages_ready) },
        {
          label: "Unacked",
          sort: "messages_unacknowledged",
          kind: "number",
          minor: true,
          cell: (v) => count(v.messages_unacknowledged),
        },
        {
          label: "In",
          sort: "message_stats.publish_details.rate",
          kind: "number",
          cell: (v) => rate(v.message_stats?.publish_details),
        },
        {
          label: "Delivered",
          sort: "message_stats.deliver_get_details.rate",
          kind: "number",
          minor: true,
          cell: (v) => rate(v.message_stats?.deliver_get_details),
        },
      ]}
    />
  </>
);

function VHostActions({ vhost }: { vhost: VHost }) {
  const { name } = vhost;
  const protection = api(["vhosts", name, "deletion", "protection"]);
  const deleteVHost = async (entries: Entries) => {
    if (entries.text("name") !== name) throw new Error("That is not this vhost's name.");
    await remove(api(["vhosts", name]));
    go(href(["vhosts"]));
    return `Deleted the vhost ${name}.`;
  };
  return (
    <>
      <a class="button" href={href(["queues"], { vhost: name })}>
        Its queues
      </a>
      <EditVHost vhost={vhost} />
      {vhost.protected_from_deletion ? (
        <QuickAction label="Unprotect" run={() => remove(protection).then(() => "The vhost can now be deleted.")} />
      ) : (
        <>
          <QuickAction
            label="Protect"
            run={() => request("POST", protection).then(() => "The vhost is protected from deletion.")}
          />
          <Action label="Delete" tone="danger" title="Delete this vhost?" run={deleteVHost}>
            <p>
              <Name>{name}</Name> is lost with its <strong>{plural(vhost.messages ?? 0, "message")}</strong> and all its queues,
              exchanges, policies and permissions. Its connections are closed.
            </p>
            <TextField label="Type its name to confirm" name="name" required />
          </Action>
        </>
      )}
    </>
  );
}

export function VHostPage({ name }: { name: string }) {
  const loaded = usePoll<VHost>(api(["vhosts", name], useHistoryQuery()));
  return (
    <>
      <Heading
        title={name}
        parent={["Vhosts", href(["vhosts"])]}
        badges={loaded.data?.protected_from_deletion && <Badge>protected</Badge>}
      >
        {loaded.data && <VHostActions vhost={loaded.data} />}
      </Heading>
      <Await loaded={loaded} missing="There is no such vhost.">
        {(v) => (
          <>
            <Facts
              facts={[
                ["Description", v.description],
                ["Tags", v.tags?.join(", ")],
                ["Default queue type", v.default_queue_type],
              ]}
            />
            <History plots={[flowPlot(v.message_stats), depthPlot(v)]} />
            <Access owner={{ kind: "vhost", name }} />
          </>
        )}
      </Await>
    </>
  );
}
