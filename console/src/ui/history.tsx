import type { Lengths, MessageStats, Traffic } from "../api/types";
import { amended, type Query, usePlace } from "../lib/location";
import { Chart, type Measure, type Series } from "./chart";
import { Section } from "./page";

// The steps are those at which the broker keeps samples.
const periods = [
  { id: "2m", label: "2 min", seconds: 120, step: 5 },
  { id: "15m", label: "15 min", seconds: 900, step: 60 },
  { id: "1h", label: "1 h", seconds: 3600, step: 60 },
] as const;

function usePeriod() {
  const id = usePlace().query.get("period");
  return periods.find((period) => period.id === id) ?? periods[0];
}

/** The query that adds the samples for History to an object. */
export function useHistoryQuery(): Query {
  const { seconds, step } = usePeriod();
  return Object.fromEntries(
    ["lengths", "msg_rates", "data_rates"].flatMap((kind) => [
      [`${kind}_age`, seconds],
      [`${kind}_incr`, step],
    ]),
  );
}

interface Plot {
  title: string;
  measure: Measure;
  series: Series[];
}

export const depthPlot = (lengths: Lengths): Plot => ({
  title: "Messages held",
  measure: "level",
  series: [
    ["Ready", lengths.messages_ready_details],
    ["Unacked", lengths.messages_unacknowledged_details],
    ["Waiting", lengths.messages_delayed_details],
  ],
});

export const ratePlot = (series: Series[]): Plot => ({ title: "Messages a second", measure: "rate", series });

export const flowPlot = (stats: MessageStats = {}) =>
  ratePlot([
    ["In", stats.publish_details],
    ["Delivered", stats.deliver_get_details],
    ["Acked", stats.ack_details],
    ["Redelivered", stats.redeliver_details],
  ]);

export const trafficPlot = (traffic: Traffic): Plot => ({
  title: "Bytes a second",
  measure: "byteRate",
  series: [
    ["From clients", traffic.recv_oct_details],
    ["To clients", traffic.send_oct_details],
  ],
});

export function History({ plots }: { plots: Plot[] }) {
  const current = usePeriod();
  const choices = (
    <nav class="segments" aria-label="Period of the charts">
      {periods.map(({ id, label }) => (
        <a key={id} href={amended({ period: id })} aria-current={id === current.id}>
          {label}
        </a>
      ))}
    </nav>
  );
  return (
    <Section title="Activity" actions={choices}>
      <div class="columns">
        {plots.map((plot) => (
          <Chart key={plot.title} {...plot} seconds={current.seconds} />
        ))}
      </div>
    </Section>
  );
}
