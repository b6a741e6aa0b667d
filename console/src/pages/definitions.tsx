import { api, post, request } from "../api/client";
import { download } from "../lib/download";
import { Action, QuickAction } from "../ui/action";
import { type Entries, Field } from "../ui/fields";
import { Name } from "../ui/links";
import { Heading, Section } from "../ui/page";
import { useVHost, VHostFilter, within } from "../ui/vhost";

export function Definitions() {
  const vhost = useVHost();
  const path = api(within(["definitions"], vhost));
  const scope =
    vhost === undefined ? (
      "the whole broker"
    ) : (
      <>
        the vhost <Name>{vhost}</Name>
      </>
    );
  const save = async () => {
    download(`kancil-definitions-${new Date().toISOString().slice(0, 10)}.json`, await request("GET", path));
    return "Exported the definitions.";
  };
  const load = (entries: Entries) => post(path, entries.file("file")).then(() => "Imported the definitions.");
  return (
    <>
      <Heading title="Definitions">
        <VHostFilter />
      </Heading>
      <div class="columns">
        <Section title="Export">
          <div class="card stack">
            <p>Saves the queues, exchanges, bindings and policies of {scope} in RabbitMQ's format, with no messages.</p>
            <p class="quiet">Keep the file secret: it may hold password hashes, and the passwords of links.</p>
            <div class="actions">
              <QuickAction label="Download" run={save} />
            </div>
          </div>
        </Section>
        <Section title="Import">
          <div class="card stack">
            <p>Adds what a file from Kancil or RabbitMQ defines to {scope}.</p>
            <p class="quiet">Either all of the file is applied, or none.</p>
            <div class="actions">
              <Action label="Import a file" verb="Import" title="Import definitions" run={load}>
                <Field label="File">
                  {(ids) => <input {...ids} type="file" name="file" accept=".json,application/json" required />}
                </Field>
                <p class="notice warning">
                  Users, permissions, policies and parameters with the same names are replaced, passwords included. Nothing is
                  deleted.
                </p>
              </Action>
            </div>
          </div>
        </Section>
      </div>
    </>
  );
}
