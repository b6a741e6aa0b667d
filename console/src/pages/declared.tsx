// What queues and exchanges have in common.
import type { Declared } from "../api/types";
import { count, yesNo } from "../lib/format";
import { type Fact, Facts, Pairs } from "../ui/facts";
import { PolicyLink } from "../ui/links";
import { Section } from "../ui/page";

export const policyOf = ({ vhost, policy }: Declared) => policy && <PolicyLink vhost={vhost} name={policy} />;

export const declaredFacts = (d: Declared): Fact[] => [
  ["Type", d.type],
  ["Durable", yesNo(d.durable)],
  ["Auto-delete", yesNo(d.auto_delete)],
  ["Arguments", Object.keys(d.arguments).length > 0 && <Pairs table={d.arguments} />],
  ["Policy", policyOf(d)],
  ["Operator policy", d.operator_policy && <PolicyLink vhost={d.vhost} name={d.operator_policy} operator />],
];

const eventLabels: Record<string, string> = {
  duplicates_dropped: "Duplicates dropped",
  delivery_limit_dropped: "Dropped at the delivery limit",
  consumer_timeouts: "Consumer timeouts",
  unreadable: "Unreadable",
  dead_lettered_rejected: "Dead-lettered: rejected",
  dead_lettered_expired: "Dead-lettered: expired",
  dead_lettered_maxlen: "Dead-lettered: queue full",
  dead_lettered_delivery_limit: "Dead-lettered: delivery limit",
  letters_unroutable: "Letters dropped: no route",
  letters_refused: "Letters dropped: target full",
  letters_cycled: "Letters dropped: cycle",
  letters_kept: "Letters kept for another try",
  letters_abandoned: "Letters dropped: source deleted",
  retention_gaps: "Removed by retention before being read",
};

export const Events = ({ of: { events } }: { of: Declared }) =>
  events ? (
    <Section title="Since the broker started">
      <Facts facts={Object.entries(events).map(([name, n]) => [eventLabels[name] ?? name, count(n)])} />
    </Section>
  ) : null;
