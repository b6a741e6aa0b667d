import { api, create, get, identity, put, remove } from "../api/client";
import { usePoll } from "../api/poll";
import type { User } from "../api/types";
import { yesNo } from "../lib/format";
import { go, href } from "../lib/location";
import { Action } from "../ui/action";
import { Facts } from "../ui/facts";
import { CheckField, type Entries, Field, TextField } from "../ui/fields";
import { Link, Name } from "../ui/links";
import { List } from "../ui/list";
import { Await, Heading } from "../ui/page";
import { byName } from "../ui/table";
import { Access } from "./permissions";

const tagMeanings: Record<string, string> = {
  management: "uses this console, in their own vhosts",
  policymaker: "also sets policies and links there",
  monitoring: "also sees nodes and every client",
  administrator: "manages everything",
};

const tagsOf = (user: User) => user.tags.join(", ") || "none";

/** Without a user, it makes one. */
function EditUser({ user }: { user?: User }) {
  const save = async (entries: Entries) => {
    const [name, password] = [user?.name ?? entries.text("name"), entries.text("password")];
    if (password !== entries.text("repeated")) throw new Error("The two passwords differ.");
    // The hash on the page may be old, and would bring back a password that has been replaced.
    const kept = user && !password ? await get<User>(api(["users", name])) : undefined;
    const secret = password ? { password } : { password_hash: kept?.password_hash, hashing_algorithm: kept?.hashing_algorithm };
    await (user ? put : create)(api(["users", name]), { ...secret, tags: entries.all("tags") });
    go(href(["users", name]));
    return `Saved the user ${name}.`;
  };
  const hint = user
    ? "Leave it empty to keep it. A new one ends the user's sessions here."
    : "Leave it empty for a login by certificate only.";
  return (
    <Action
      label={user ? "Edit" : "New user"}
      verb="Save"
      tone={user ? undefined : "primary"}
      title={user ? `Edit ${user.name}` : "Add a user"}
      run={save}
    >
      {!user && <TextField label="Name" name="name" required />}
      <Field label="Password" hint={hint}>
        {(ids) => <input {...ids} type="password" name="password" autocomplete="new-password" />}
      </Field>
      <Field label="Password again">
        {(ids) => <input {...ids} type="password" name="repeated" autocomplete="new-password" />}
      </Field>
      <fieldset>
        <legend>Tags</legend>
        {[...new Set([...Object.keys(tagMeanings), ...(user?.tags ?? [])])].map((tag) => (
          <CheckField
            key={tag}
            name="tags"
            value={tag}
            label={Object.hasOwn(tagMeanings, tag) ? `${tag}: ${tagMeanings[tag]}` : tag}
            initial={user?.tags.includes(tag)}
          />
        ))}
      </fieldset>
    </Action>
  );
}

export const Users = () => (
  <>
    <Heading title="Users">
      <EditUser />
    </Heading>
    <List<User>
      what="users"
      path={["users"]}
      identify={byName}
      columns={[
        { label: "Name", sort: "name", cell: (u) => <Link to={href(["users", u.name])}>{u.name}</Link> },
        { label: "Tags", sort: "tags", cell: tagsOf },
        { label: "Has a password", minor: true, cell: (u) => yesNo(u.password_hash !== "") },
      ]}
    />
  </>
);

export function UserPage({ name }: { name: string }) {
  const loaded = usePoll<User>(api(["users", name]));
  const deleteUser = async () => {
    await remove(api(["users", name]));
    go(href(["users"]));
    return `Deleted the user ${name}.`;
  };
  return (
    <>
      <Heading title={name} parent={["Users", href(["users"])]}>
        {loaded.data && <EditUser user={loaded.data} />}
        {loaded.data && (
          <Action label="Delete" tone="danger" title="Delete this user?" run={deleteUser}>
            <p>
              <Name>{name}</Name> is lost with their permissions and limits, and their connections are closed.
              {name === identity.value?.name && <strong> This is you: you will be logged out for good.</strong>}
            </p>
          </Action>
        )}
      </Heading>
      <Await loaded={loaded} missing="There is no such user.">
        {(user) => (
          <>
            <Facts
              facts={[
                ["Tags", tagsOf(user)],
                ["Has a password", yesNo(user.password_hash !== "")],
              ]}
            />
            <Access owner={{ kind: "user", name }} />
          </>
        )}
      </Await>
    </>
  );
}
