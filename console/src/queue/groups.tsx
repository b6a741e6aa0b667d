import { put, queuePath, remove } from "../api/client";
import type { Named, StreamGroup } from "../api/types";
import { count, plural } from "../lib/format";
import { Action } from "../ui/action";
import { Pairs } from "../ui/facts";
import { type Entries, TextField } from "../ui/fields";
import { Link, Name, queueHref } from "../ui/links";
import { List } from "../ui/list";
import { Section } from "../ui/page";
import { byName } from "../ui/table";

export const positionHint = "An offset, first, last, next, an age such as 1h, or a time such as 2030-01-31T12:00:00Z.";

/** Without a group, it makes one. */
function Seek({ stream, group }: { stream: Named; group?: StreamGroup }) {
  const seek = async (entries: Entries) => {
    const name = group?.name ?? entries.text("name");
    await put(queuePath(stream, "groups", name), { offset: entries.text("position").trim() });
    return `Placed the group ${name}.`;
  };
  return (
    <Action
      label={group ? "Seek" : "New group"}
      verb={group ? "Seek" : "Save"}
      title={group ? `Move ${group.name}` : "Add a group"}
      run={seek}
    >
      {!group && <TextField label="Name" name="name" required hint="If a group has this name, it is moved." />}
      <TextField label="Position" name="position" required hint={positionHint} initial={group ? "" : "first"} />
      {group && (
        <p>
          The group is at offset {group.offset}. Moving it forward skips messages for good, and moving it back delivers them
          again. It forgets its {plural(group.pending, "pending message")}.
        </p>
      )}
    </Action>
  );
}

const DeleteGroup = ({ stream, group: g }: { stream: Named; group: StreamGroup }) => (
  <Action
    label="Delete"
    tone="danger"
    title="Delete this group?"
    run={() => remove(queuePath(stream, "groups", g.name)).then(() => `Deleted the group ${g.name}.`)}
  >
    <p>
      <Name>{g.name}</Name> loses its place at offset {g.offset}, and {plural(g.members.length, "member is", "members are")}{" "}
      cancelled. The stream keeps its messages.
    </p>
  </Action>
);

export const Groups = ({ stream }: { stream: Named }) => (
  <Section title="Consumer groups" actions={<Seek stream={stream} />}>
    <List<StreamGroup>
      what="groups"
      path={["queues", stream.vhost, stream.name, "groups"]}
      identify={byName}
      columns={[
        { label: "Group", sort: "name", cell: (g) => <Name>{g.name}</Name> },
        { label: "Rules", minor: true, cell: (g) => <Pairs table={g.arguments} /> },
        {
          label: "Offset",
          sort: "offset",
          kind: "number",
          minor: true,
          cell: (g) => <Link to={queueHref(stream, { tab: "messages", offset: g.offset })}>{String(g.offset)}</Link>,
        },
        { label: "Lag", sort: "lag", kind: "number", cell: (g) => count(g.lag) },
        { label: "Pending", sort: "pending", kind: "number", minor: true, cell: (g) => count(g.pending) },
        { label: "Members", kind: "number", minor: true, cell: (g) => count(g.members.length) },
        {
          label: "Actions",
          kind: "actions",
          cell: (g) => (
            <>
              <Seek stream={stream} group={g} />
              <DeleteGroup stream={stream} group={g} />
            </>
          ),
        },
      ]}
    />
  </Section>
);
