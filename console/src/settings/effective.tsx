import { api } from "../api/client";
import { usePoll } from "../api/poll";
import type { Queue, Setting, Statement } from "../api/types";
import { Name, PolicyLink } from "../ui/links";
import { Await, Badge, Section } from "../ui/page";
import { DataTable } from "../ui/table";
import { describe, keyOf, specOf } from "./catalog";
import { RetrySchedule } from "./retry";

function Source({ vhost, statement: { source, policy } }: { vhost: string; statement: Statement }) {
  if (!policy) return <>{source}</>;
  return (
    <>
      {source.replace("_", " ")} <PolicyLink vhost={vhost} name={policy} operator={source === "operator_policy"} />
    </>
  );
}

function SettingsTable({ vhost, settings }: { vhost: string; settings: Setting[] }) {
  return (
    <DataTable
      what="settings"
      items={settings}
      identify={(s) => [s.name]}
      columns={[
        {
          label: "Setting",
          cell: (s) => (
            <>
              {specOf(s.name)?.label}
              <small>
                <Name>{s.name}</Name>
              </small>
            </>
          ),
        },
        {
          label: "Value",
          cell: (s) => (
            <>
              <Name>{describe(specOf(s.name), s.value)}</Name> {s.idle && <Badge tone="warning">no effect</Badge>}
            </>
          ),
        },
        {
          label: "Source",
          cell: (s) => (
            <>
              <Source vhost={vhost} statement={s} />
              {s.overridden?.map((lost) => (
                <small key={lost.source}>
                  over {describe(specOf(s.name), lost.value)} from <Source vhost={vhost} statement={lost} />
                </small>
              ))}
            </>
          ),
        },
      ]}
    />
  );
}

export function EffectiveSettings({ queue: { vhost, name, type } }: { queue: Queue }) {
  const loaded = usePoll<Setting[]>(api(["queues", vhost, name, "settings"]), { exact: true });
  return (
    <Await loaded={loaded}>
      {(settings) => (
        <>
          <SettingsTable vhost={vhost} settings={settings} />
          <p class="quiet">
            Arguments are fixed when a queue is declared, and policies can change at any time. An argument beats a policy and an
            operator policy beats both, but of a limit the lowest wins.
          </p>
          {type !== "stream" && (
            <Section title="When a message fails">
              <RetrySchedule
                complete
                settings={Object.fromEntries(settings.filter((s) => s.value !== null).map((s) => [keyOf(s.name), s.value]))}
              />
            </Section>
          )}
        </>
      )}
    </Await>
  );
}
