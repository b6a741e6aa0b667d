import { api, create, put, remove } from "../api/client";
import { isAdministrator, isPolicymaker } from "../api/rights";
import type { Policy } from "../api/types";
import { textOf } from "../lib/json";
import { SettingsFields, settingsIn } from "../settings/fields";
import { Action } from "../ui/action";
import { Pairs } from "../ui/facts";
import { type Entries, NumberField, Row, SelectField, TextField } from "../ui/fields";
import { Name } from "../ui/links";
import { List } from "../ui/list";
import { Heading, Section, Tabs } from "../ui/page";
import { byName } from "../ui/table";
import { useVHost, VHostField, VHostFilter, vhostColumn, within } from "../ui/vhost";

type Route = "policies" | "operator-policies";

const targets = ["queues", "exchanges", "all", "classic_queues", "quorum_queues", "streams"];

/** Without a policy, it makes one. */
function EditPolicy({ route, policy }: { route: Route; policy?: Policy }) {
  const save = async (entries: Entries) => {
    const { vhost, name } = policy ?? { vhost: entries.text("vhost"), name: entries.text("name") };
    await (policy ? put : create)(api([route, vhost, name]), {
      pattern: entries.text("pattern"),
      "apply-to": entries.text("apply-to"),
      priority: entries.number("priority") ?? 0,
      definition: settingsIn(entries, "policy"),
    });
    return `Saved the policy ${name}.`;
  };
  return (
    <Action
      label={policy ? "Edit" : "New policy"}
      verb="Save"
      tone={policy ? undefined : "primary"}
      title={policy ? `Edit ${policy.name}` : "Add a policy"}
      run={save}
    >
      <Row>
        {!policy && <TextField label="Name" name="name" required />}
        {!policy && <VHostField />}
        <TextField
          label="Pattern"
          name="pattern"
          hint="A regular expression for names, such as ^orders\."
          required={!policy}
          initial={policy?.pattern}
        />
        <SelectField label="Applies to" name="apply-to" choices={targets} initial={policy?.["apply-to"]} />
        <NumberField
          label="Priority"
          name="priority"
          hint="Of the policies that match, only the highest applies."
          initial={textOf(policy?.priority ?? 0)}
        />
      </Row>
      <SettingsFields target="policy" initial={policy?.definition} />
      <p class="notice warning">
        This takes effect at once on all that matches. A TTL or a limit can drop messages that are already queued, and an expiry
        can delete queues.
      </p>
    </Action>
  );
}

function PolicyActions({ route, policy }: { route: Route; policy: Policy }) {
  const { vhost, name } = policy;
  return (
    <>
      <EditPolicy route={route} policy={policy} />
      <Action
        label="Delete"
        tone="danger"
        title="Delete this policy?"
        run={() => remove(api([route, vhost, name])).then(() => `Deleted the policy ${name}.`)}
      >
        <p>
          Whatever <Name>{name}</Name> applies to loses these settings, and takes those of the next policy that matches it:
        </p>
        <Pairs table={policy.definition} />
      </Action>
    </>
  );
}

function PolicyList({ route, title, editable }: { route: Route; title: string; editable: boolean }) {
  const vhost = useVHost();
  return (
    <Section title={title} actions={editable && <EditPolicy route={route} />}>
      <List<Policy>
        what={route.replace("-", " ")}
        path={within([route], vhost)}
        exact
        identify={byName}
        columns={[
          { label: "Name", sort: "name", cell: (p) => <Name>{p.name}</Name> },
          vhostColumn(vhost),
          { label: "Pattern", sort: "pattern", cell: (p) => <code>{p.pattern || '""'}</code> },
          { label: "Applies to", sort: "apply-to", minor: true, cell: (p) => p["apply-to"] },
          { label: "Definition", minor: true, cell: (p) => <Pairs table={p.definition} /> },
          { label: "Priority", sort: "priority", kind: "number", minor: true, cell: (p) => textOf(p.priority) },
          editable && { label: "Actions", kind: "actions", cell: (p) => <PolicyActions route={route} policy={p} /> },
        ]}
      />
    </Section>
  );
}

export const Policies = () => (
  <>
    <Heading title="Policies">
      <VHostFilter />
    </Heading>
    <Tabs
      keep={["vhost"]}
      tabs={[
        ["ordinary", "Policies", () => <PolicyList route="policies" title="Settings by name" editable={isPolicymaker()} />],
        [
          "operator",
          "Operator policies",
          () => <PolicyList route="operator-policies" title="Settings that users cannot loosen" editable={isAdministrator()} />,
        ],
      ]}
    />
  </>
);
