// Permissions and limits, as a user's page and a vhost's both show them.
import { api, get, put, remove } from "../api/client";
import { usePoll } from "../api/poll";
import type { Permission } from "../api/types";
import { count } from "../lib/format";
import { href } from "../lib/location";
import { Action } from "../ui/action";
import { Facts } from "../ui/facts";
import { type Entries, NumberField, Row, SelectField, TextField, useNames } from "../ui/fields";
import { Link, Name } from "../ui/links";
import { Await, Section } from "../ui/page";
import { type Column, DataTable } from "../ui/table";

/** The user or the vhost whose page this is. */
export interface Owner {
  kind: "user" | "vhost";
  name: string;
}

const kinds = {
  permissions: { title: "Permissions", noun: "permission", rights: ["configure", "write", "read"], of: "names" },
  "topic-permissions": { title: "Topic permissions", noun: "topic permission", rights: ["write", "read"], of: "routing keys" },
} as const;

interface Props {
  owner: Owner;
  route: keyof typeof kinds;
}

const capitalised = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);
const otherOf = ({ kind }: Owner) => (kind === "user" ? "vhost" : "user");

const listPath = ({ owner, route }: Props) => api([`${owner.kind}s`, owner.name, route]);

const NameField = ({ kind }: { kind: Owner["kind"] }) => (
  <SelectField label={capitalised(kind)} name={kind} required choices={useNames(`${kind}s`) ?? []} />
);

function EditPermission({ owner, route, old }: Props & { old?: Permission }) {
  const { noun, rights, of } = kinds[route];
  const save = async (entries: Entries) => {
    const { vhost, user } = old ?? { vhost: entries.text("vhost"), user: entries.text("user"), [owner.kind]: owner.name };
    const patterns = Object.fromEntries(rights.map((right) => [right, entries.text(right)]));
    const exchange = old?.exchange ?? entries.text("exchange");
    const isSame = (p: Permission) => p.vhost === vhost && p.user === user && (p.exchange ?? "") === exchange;
    if (!old && (await get<Permission[]>(listPath({ owner, route }))).some(isSame)) {
      throw new Error(`${user} already has this ${noun} in the vhost ${vhost}. Edit that one.`);
    }
    await put(api([route, vhost, user]), { ...patterns, exchange });
    return `Saved the ${noun}.`;
  };
  return (
    <Action label={old ? "Edit" : `Set ${noun}`} verb="Save" title={`Set a ${noun}`} run={save}>
      {!old && <NameField kind={otherOf(owner)} />}
      {!old && route === "topic-permissions" && <TextField label="Exchange" name="exchange" required />}
      <Row>
        {rights.map((right) => (
          <TextField key={right} label={capitalised(right)} name={right} initial={old?.[right] ?? ".*"} />
        ))}
      </Row>
      <p class="quiet">Each is a regular expression for {of}. An empty one allows nothing.</p>
    </Action>
  );
}

function ClearPermission({ route, old: { vhost, user, exchange } }: Props & { old: Permission }) {
  const { noun } = kinds[route];
  const path = api([route, vhost, user, ...(exchange === undefined ? [] : [exchange])]);
  return (
    <Action label="Clear" tone="danger" title={`Clear this ${noun}?`} run={() => remove(path).then(() => `Cleared the ${noun}.`)}>
      {exchange === undefined ? (
        <p>
          <Name>{user}</Name> loses all access to the vhost <Name>{vhost}</Name>, and their connections to it are closed.
        </p>
      ) : (
        <p>
          <Name>{user}</Name> may then use every routing key on <Name>{exchange}</Name>.
        </p>
      )}
    </Action>
  );
}

function PermissionTable(props: Props) {
  const { owner, route } = props;
  const { title, noun, rights } = kinds[route];
  const other = otherOf(owner);
  const columns: (Column<Permission> | false)[] = [
    { label: capitalised(other), cell: (p) => <Link to={href([`${other}s`, p[other]])}>{p[other]}</Link> },
    route === "topic-permissions" && { label: "Exchange", cell: (p) => <Name>{p.exchange ?? ""}</Name> },
    ...rights.map((right) => ({
      label: capitalised(right),
      cell: (p: Permission) => (p[right] ? <code>{p[right]}</code> : "nothing"),
    })),
    {
      label: "Actions",
      kind: "actions",
      cell: (p) => (
        <>
          <EditPermission {...props} old={p} />
          <ClearPermission {...props} old={p} />
        </>
      ),
    },
  ];
  return (
    <Section title={title} actions={<EditPermission {...props} />}>
      <Await loaded={usePoll<Permission[]>(listPath(props))}>
        {(items) => <DataTable what={`${noun}s`} items={items} identify={(p) => [p[other], p.exchange]} columns={columns} />}
      </Await>
    </Section>
  );
}

function Limits({ owner: { kind, name } }: { owner: Owner }) {
  const path = [`${kind}-limits`, name];
  const limited = ["connections", kind === "user" ? "channels" : "queues"];
  const loaded = usePoll<{ value: Record<string, number> }[]>(api(path));
  const limitOf = (what: string) => {
    const value = loaded.data?.[0]?.value[`max-${what}`];
    return value !== undefined && value >= 0 ? value : undefined;
  };
  const save = async (entries: Entries) => {
    for (const what of limited) {
      const [route, value] = [api([...path, `max-${what}`]), entries.number(what)];
      await (value === undefined ? remove(route) : put(route, { value }));
    }
    return "Saved the limits.";
  };
  const edit = loaded.data && (
    <Action label="Set limits" verb="Save" title="Set limits" run={save}>
      {limited.map((what) => (
        <NumberField key={what} label={`Most ${what}`} name={what} min={0} hint="Empty for no limit." initial={limitOf(what)} />
      ))}
    </Action>
  );
  return (
    <Section title="Limits" actions={edit}>
      <Await loaded={loaded}>
        {() => (
          <Facts
            facts={limited.map((what) => [`Most ${what}`, limitOf(what) === undefined ? "no limit" : count(limitOf(what))])}
          />
        )}
      </Await>
    </Section>
  );
}

export const Access = ({ owner }: { owner: Owner }) => (
  <>
    <PermissionTable owner={owner} route="permissions" />
    <PermissionTable owner={owner} route="topic-permissions" />
    <Limits owner={owner} />
  </>
);
