import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Details } from "../api/types";
import { bytes, clock, compact, count, rate } from "../lib/format";
import { theme } from "../lib/preferences";

export type Series = [label: string, details: Details | undefined];

/** Levels are drawn as they are, and counters as their rates. */
export type Measure = "level" | "rate" | "byteRate";

const colours = ["#0d9488", "#d97706", "#6366f1", "#db2777", "#64748b"];
/** Equal series, as in a healthy queue, show through each other. */
const dashes = [[], [7, 5], [2, 4]];
const height = 170;
const systemScheme = matchMedia("(prefers-color-scheme: dark)");

const formats: Record<Measure, { axis: (n: number) => string; value: (n: number) => string }> = {
  level: { axis: compact, value: count },
  rate: { axis: compact, value: (n) => rate({ rate: n }) },
  byteRate: { axis: bytes, value: (n) => `${bytes(n)}/s` },
};

/**
 * Returns when a sample was really taken. The broker keeps one for every 5 s of
 * the clock, and after two minutes one for every minute, and answers with the
 * last before the time asked for. Dividing by the step asked for would draw a
 * spike wherever that grain changes.
 */
function takenAt(timestamp: number, now: number): number {
  const age = now - timestamp;
  const grain = age <= 5000 ? 1 : age <= 120_000 ? 5000 : 60_000;
  return timestamp - (timestamp % grain);
}

/** Returns the latest first, as the API does. */
function valuesOf({ samples = [], rate: current }: Details, measure: Measure): (number | null)[] {
  const now = samples[0]?.timestamp ?? 0;
  return samples.map(({ sample, timestamp }, i) => {
    const before = samples[i + 1];
    if (measure === "level") return sample;
    if (i === 0) return current;
    if (!before) return null;
    return Math.max(0, ((sample - before.sample) * 1000) / (takenAt(timestamp, now) - takenAt(before.timestamp, now)));
  });
}

function dataOf(series: Series[], measure: Measure, seconds: number): uPlot.AlignedData {
  const now = Date.now();
  const sampled = series.find(([, details]) => details?.samples)?.[1]?.samples;
  const times = sampled?.map((s) => s.timestamp) ?? [now, now - seconds * 1000];
  const columns = series.map(([, details]) => {
    const values = details && valuesOf(details, measure);
    return times.map((_, i) => (values ? (values[i] ?? null) : 0)).reverse(); // what has no details has never happened
  });
  return [times.map((time) => time / 1000).reverse(), ...columns];
}

function optionsOf(host: HTMLElement, labels: string[], measure: Measure, seconds: number): uPlot.Options {
  const ink = () => getComputedStyle(host).color;
  const lines = { stroke: "#8883", width: 1 };
  const axis = { stroke: ink, grid: lines, ticks: { show: false }, font: "11px system-ui, sans-serif" };
  const format = formats[measure];
  return {
    width: host.clientWidth,
    height,
    padding: [10, 24, 0, 0],
    cursor: { drag: { x: false, y: false }, y: false },
    scales: {
      x: { range: (_plot, _min, max) => [max - seconds, max] },
      y: { range: (_plot, _min, max) => [0, Math.max(max * 1.1, measure === "rate" ? 1 : 5)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        values: (_plot, ticks) => ticks.map((t) => clock(t * 1000).slice(0, seconds > 300 ? 5 : 8)),
      },
      { ...axis, size: measure === "byteRate" ? 66 : 48, values: (_plot, ticks) => ticks.map(format.axis) },
    ],
    series: [
      {},
      ...labels.map(
        (label, i): uPlot.Series => ({
          label,
          stroke: colours[i],
          width: 2,
          dash: dashes[i]?.map((length) => length * devicePixelRatio),
          points: { show: false },
          value: (plot, _value, series, at) => {
            const n = plot.data[series]?.[at ?? plot.data[0].length - 1] ?? undefined; // the latest, unless pointed at
            return n === undefined ? "–" : format.value(n);
          },
        }),
      ),
    ],
  };
}

export function Chart({
  title,
  series,
  measure,
  seconds,
}: {
  title: string;
  series: Series[];
  measure: Measure;
  seconds: number;
}) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const labels = series.map(([label]) => label).join("\n");

  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const made = new uPlot(optionsOf(element, labels.split("\n"), measure, seconds), undefined, element);
    plot.current = made;
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    const repaint = () => made.redraw(false, true);
    const unsubscribe = theme.subscribe(repaint);
    systemScheme.addEventListener("change", repaint);
    return () => {
      systemScheme.removeEventListener("change", repaint);
      unsubscribe();
      resizes.disconnect();
      made.destroy();
    };
  }, [labels, measure, seconds]);

  useLayoutEffect(() => plot.current?.setData(dataOf(series, measure, seconds)));

  return (
    <figure class="chart">
      <figcaption>{title}</figcaption>
      <div ref={host} />
    </figure>
  );
}
