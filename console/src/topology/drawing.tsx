import { useMemo } from "preact/hooks";
import { api } from "../api/client";
import { usePoll } from "../api/poll";
import type { Exchange, Explanation, Page, Queue, Topology } from "../api/types";
import { compact } from "../lib/format";
import { exchangeName, vertexHref } from "../ui/links";
import { type Arrow, arrange, type Box, bindingEdges, boxSize, conditionOf, edgeId, idOf, type Point, shortened } from "./graph";

/** Proxies refuse URLs much longer than this. */
const queryLengthMax = 6000;

const perSecond = (details?: { rate: number }) => `${compact(Math.round((details?.rate ?? 0) * 10) / 10)}/s`;

/** Returns the line of live figures for each box that has one. */
function useCaptions(vhost: string, { vertices }: Topology): Map<string, string> {
  let path = api(["topology", vhost, "queues"], {
    columns: "name,state,messages,message_stats.publish_details,message_stats.deliver_get_details",
  });
  for (const { kind, name } of vertices) {
    if (kind === "queue" && path.length < queryLengthMax) path += `&queue=${encodeURIComponent(name)}`;
  }
  const queues = usePoll<Queue[]>(path).data ?? [];
  const figure = "message_stats.publish_in_details";
  const busiest = { page: 1, page_size: 500, sort: `${figure}.rate`, sort_reverse: "true", columns: `name,type,${figure}` };
  const exchanges = usePoll<Page<Exchange>>(api(["exchanges", vhost], busiest)).data?.items ?? [];
  const ofQueue = ({ state, messages = 0, message_stats: s }: Queue) =>
    state === "down"
      ? state
      : `${compact(messages)} · in ${perSecond(s?.publish_details)} · ${state === "paused" ? state : `out ${perSecond(s?.deliver_get_details)}`}`;
  // An exchange counts only what clients publish to it.
  const ofExchange = ({ type, message_stats: s }: Exchange) => (s ? `${type} · ${perSecond(s.publish_in_details)}` : type);
  return new Map([
    ...queues.map((q) => [idOf({ kind: "queue", name: q.name }), ofQueue(q)] as const),
    ...exchanges.map((x) => [idOf({ kind: "exchange", name: x.name }), ofExchange(x)] as const),
  ]);
}

/** Passes through each point level, so that a label sits on its line. */
function curveThrough(points: Point[]): string {
  return points
    .map(({ x, y }, i) => {
      const last = points[i - 1];
      return last ? `C${(last.x + x) / 2},${last.y} ${(last.x + x) / 2},${y} ${x},${y}` : `M${x},${y}`;
    })
    .join(" ");
}

function BoxShape({ vhost, box, caption, lit }: { vhost: string; box: Box; caption?: string; lit: boolean }) {
  const { width, height } = boxSize;
  const missing = box.type === "";
  const name = box.kind === "exchange" ? exchangeName(box.name) : box.name;
  return (
    <a href={vertexHref(vhost, box)} class={`box ${box.kind} ${lit ? "lit" : ""} ${missing ? "missing" : ""}`}>
      <title>{`${box.kind} ${name}`}</title>
      <rect
        x={box.x - width / 2}
        y={box.y - height / 2}
        width={width}
        height={height}
        rx={box.kind === "exchange" ? height / 2 : 5}
      />
      <text x={box.x} y={box.y - 4}>
        {shortened(name, 21)}
      </text>
      <text x={box.x} y={box.y + 14} class="caption">
        {missing ? "does not exist" : (caption ?? box.type)}
      </text>
    </a>
  );
}

const ArrowShape = ({ arrow, lit }: { arrow: Arrow; lit: boolean }) => (
  <g class={`arrow ${arrow.kind} ${lit ? "lit" : ""}`}>
    <title>{arrow.edges.map(conditionOf).join("\n")}</title>
    <path d={curveThrough(arrow.points)} marker-end={`url(#head-${lit ? "lit" : arrow.kind})`} />
    <rect x={arrow.labelAt.x - arrow.labelAt.width / 2} y={arrow.labelAt.y - 8} width={arrow.labelAt.width} height={16} rx={4} />
    <text x={arrow.labelAt.x} y={arrow.labelAt.y + 4}>
      {arrow.label}
    </text>
  </g>
);

/** A route, if there is one, lights up. */
export function Drawing({ vhost, topology, route }: { vhost: string; topology: Topology; route?: Explanation }) {
  const shape = JSON.stringify(topology);
  // Each refresh makes an equal topology anew, and laying it out is slow.
  const picture = useMemo(() => arrange(topology), [shape]);
  const captions = useCaptions(vhost, topology);

  const matched = route ? bindingEdges(route) : [];
  const matchedIds = new Set(matched.map(edgeId));
  const passes = (box: Box) => (box.kind === "queue" ? route?.queues : route?.exchanges)?.includes(box.name) ?? false;
  const fellThrough = (exchange: string) =>
    !!route?.exchanges.includes(exchange) && !matched.some((e) => e.from.name === exchange);
  const takes = (arrow: Arrow) =>
    arrow.edges.some((e) => (e.kind === "alternate" ? fellThrough(e.from.name) : matchedIds.has(edgeId(e))));

  return (
    <figure class="topology">
      <svg
        width={picture.width}
        height={picture.height}
        viewBox={`0 0 ${picture.width} ${picture.height}`}
        style={{ minWidth: `${picture.width * 0.75}px` }}
        class={route && "tracing"}
      >
        <title>Exchanges and queues, and the ways between them</title>
        <defs>
          {["binding", "dead_letter", "alternate", "lit"].map((kind) => (
            <marker
              key={kind}
              id={`head-${kind}`}
              class={kind}
              viewBox="0 0 10 10"
              refX={9}
              refY={5}
              markerWidth={9}
              markerHeight={9}
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0,0 L10,5 L0,10 z" />
            </marker>
          ))}
        </defs>
        {picture.arrows.map((arrow) => (
          <ArrowShape key={arrow.id} arrow={arrow} lit={takes(arrow)} />
        ))}
        {picture.boxes.map((box) => (
          <BoxShape key={box.id} vhost={vhost} box={box} caption={captions.get(box.id)} lit={passes(box)} />
        ))}
      </svg>
    </figure>
  );
}
