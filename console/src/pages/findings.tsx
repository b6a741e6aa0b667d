// What needs attention, in words.
import type { Cluster, FederationLink, Finding, Shovel } from "../api/types";
import { count, plural } from "../lib/format";
import { href } from "../lib/location";
import { exchangeHref, exchangeName, queueHref } from "../ui/links";

export interface Concern {
  severity: Finding["severity"];
  /** A sentence with its subject in the middle. */
  words: [before: string, subject: string, after: string];
  advice: string;
  cause: string;
  vhost?: string;
}

type Wording = Pick<Concern, "words" | "advice" | "cause">;

const clusterHref = href(["cluster"]);

const aboutQueue = (f: Finding, tab: string | undefined, after: string, advice: string): Wording => ({
  words: ["Queue", f.name, after],
  advice,
  cause: queueHref(f, { tab }),
});

const ready = (f: Finding) => `${plural(f.messages, "message is", "messages are")} ready`;
const growing = (f: Finding) => `${ready(f)}, up by ${count(f.growth)} in the last minute.`;

const wordings: Record<Finding["kind"], (f: Finding) => Wording> = {
  disk_alarm: (f) => ({
    words: ["Node", f.name, "is short of disk space"],
    advice: "Publishers are blocked until space is freed. Consumers go on.",
    cause: clusterHref,
  }),
  blocked: (f) => ({
    words: ["Publisher", f.name, "is blocked"],
    advice: "It published during the disk alarm, and waits for that to end.",
    cause: href(["connections", f.name]),
  }),
  unreadable: (f) =>
    aboutQueue(
      f,
      undefined,
      "has messages that could not be read",
      "Restore the data directory, or purge the queue. The log has the cause.",
    ),
  no_consumer: (f) =>
    f.growth > 0
      ? aboutQueue(f, undefined, "is growing, and has no consumer", growing(f))
      : aboutQueue(f, undefined, "has no consumer", `${ready(f)}.`),
  stalled: (f) =>
    aboutQueue(
      f,
      "consumers",
      "has had no acknowledgement for a minute",
      `${plural(f.consumers, "consumer holds", "consumers hold")} ${plural(f.messages, "message")}. Look for one that hangs, or keeps rejecting.`,
    ),
  prefetch: (f) =>
    aboutQueue(
      f,
      "consumers",
      "is limited by its consumers' prefetch",
      `${ready(f)}, but every consumer has its prefetch of ${count(f.prefetch)} unacknowledged. Raise it, or add consumers.`,
    ),
  falling_behind: (f) => aboutQueue(f, "consumers", "fills faster than it is consumed", growing(f)),
  paused: (f) => aboutQueue(f, undefined, "is paused", `${ready(f)}, and none is delivered until it is resumed.`),
  dead_letters: (f) =>
    aboutQueue(
      f,
      "messages",
      f.growth > 0 ? "is piling up dead letters" : "holds dead letters",
      `${f.growth > 0 ? growing(f) : `${ready(f)}.`} See why they died, then redrive them.`,
    ),
  letters_kept: (f) =>
    aboutQueue(
      f,
      "settings",
      "cannot pass on its dead letters",
      `It keeps ${count(f.messages)}, whose target is missing or full.`,
    ),
  unroutable: (f) => ({
    words: ["Exchange", exchangeName(f.name), "gets messages that it cannot route"],
    advice: `${plural(f.messages, "message")} reached no queue in the last five minutes. Check the routing keys against the bindings.`,
    cause: exchangeHref(f, { tab: "bindings" }),
  }),
  group_lag: (f) => ({
    words: ["Group", f.group ?? "", `lags by ${plural(f.messages, "message")}`],
    advice: `It has ${f.consumers === 0 ? "no members" : plural(f.consumers, "member")}, on the stream ${f.name}.`,
    cause: queueHref(f, { tab: "groups" }),
  }),
};

export const concernOf = (f: Finding): Concern => ({ ...wordings[f.kind](f), severity: f.severity, vhost: f.vhost });

/** A busy replica is always a few records behind. */
export const replicaLagMin = 1000;

export function clusterConcerns({ nodes = [], groups = [] }: Cluster): Concern[] {
  const concerns: Concern[] = [];
  const add = (severity: Concern["severity"], words: Concern["words"], advice: string) =>
    concerns.push({ severity, words, advice, cause: clusterHref });
  for (const node of nodes) {
    if (!node.running)
      add("critical", ["Node", node.name, "is down"], "Its replicas are offline. Start it, or forget it if it is gone for good.");
    else if (node.being_drained) add("warning", ["Node", node.name, "is drained"], "Revive it once its maintenance is over.");
  }
  for (const group of groups) {
    if (group.leader === "")
      add("critical", ["Replica group", group.name, "has no leader"], "It serves nothing until most of its replicas are online.");
    for (const { node, online, lag, catching_up } of group.replicas) {
      if (online && (catching_up || lag >= replicaLagMin)) {
        add(
          "warning",
          [`The replica of ${group.name} on`, node, "is lagging"],
          catching_up ? "It is catching up with its leader." : `It is ${plural(lag, "record")} behind its leader.`,
        );
      }
    }
  }
  return concerns;
}

export function linkConcerns(shovels: Shovel[], links: FederationLink[]): Concern[] {
  const failed = (kind: string, name: string, vhost: string, advice: string, tab?: string): Concern => ({
    severity: "warning",
    words: [kind, name, "is not running"],
    advice,
    vhost,
    cause: href(["links"], { vhost, tab }),
  });
  return [
    ...shovels.flatMap((s) => (s.state !== "running" && s.reason ? failed("Shovel", s.name, s.vhost, s.reason) : [])),
    ...links.flatMap((l) =>
      l.status !== "running" && l.error ? failed("The link to upstream", l.upstream, l.vhost, l.error, "federation") : [],
    ),
  ];
}
