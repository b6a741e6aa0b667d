// From the API's topology to boxes and arrows with places.
import { Graph, layout } from "@dagrejs/dagre";
import type { Edge, Explanation, Topology, Vertex } from "../api/types";
import { textOf } from "../lib/json";
import { destinationOf } from "../pages/bindings";

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Vertex, Point {
  id: string;
  type?: string;
}

/** All the edges of one kind between two boxes. */
export interface Arrow {
  id: string;
  kind: Edge["kind"];
  edges: [Edge, ...Edge[]];
  label: string;
  labelAt: Point & { width: number };
  points: Point[];
}

export interface Picture {
  width: number;
  height: number;
  boxes: Box[];
  arrows: Arrow[];
}

export const boxSize = { width: 176, height: 50 };
const labelCharacterWidth = 6.7;

export const idOf = ({ kind, name }: Vertex) => `${kind} ${name}`;
export const edgeId = (e: Edge) => JSON.stringify([e.kind, idOf(e.from), idOf(e.to), e.routing_key, e.arguments ?? {}]);

export const bindingEdges = ({ bindings }: Explanation): Edge[] =>
  bindings.map((b) => ({
    kind: "binding",
    from: { kind: "exchange", name: b.source },
    to: destinationOf(b),
    routing_key: b.routing_key,
    arguments: b.arguments,
  }));

const addedMax = 40;

/** Adds what a route passes and the topology left out, such as the default exchange. */
export function including(topology: Topology, route: Explanation | undefined): Topology {
  if (!route) return topology;
  const drawn = new Set(topology.edges.map(edgeId));
  const edges = bindingEdges(route)
    .filter((e) => !drawn.has(edgeId(e)))
    .slice(0, addedMax);
  const passed = [...route.exchanges.map((name): Vertex => ({ kind: "exchange", name })), ...edges.map((e) => e.to)];
  const vertices = new Map([...passed, ...topology.vertices].map((v) => [idOf(v), v]));
  const known = new Set(topology.vertices.map(idOf));
  return {
    ...topology,
    vertices: [...topology.vertices, ...[...vertices.values()].filter((v) => !known.has(idOf(v)))],
    edges: [...topology.edges, ...edges],
  };
}

/** Cuts text to a width in Latin letters, of which East Asian ones take two. */
export function shortened(text: string, width: number): string {
  let used = 0;
  const kept = [...text].filter((character) => {
    used += character >= "\u2e80" ? 2 : 1;
    return used <= width;
  });
  return used <= width ? text : `${kept.slice(0, -1).join("")}…`;
}

export function conditionOf(e: Edge): string {
  const headers = Object.entries(e.arguments ?? {}).filter(([name]) => !name.startsWith("x-"));
  return [e.routing_key, ...headers.map(([name, value]) => `${name}=${textOf(value)}`)].filter((part) => part !== "").join(" ");
}

const kindLabels = { binding: "", dead_letter: "dead", alternate: "unrouted" };

function labelOf(first: Edge, others: number): string {
  const label = [kindLabels[first.kind], conditionOf(first)].filter((part) => part !== "").join(": ");
  return shortened(label, 20) + (others > 0 ? ` +${others}` : "");
}

/** Moves an arrow's ends to the sides of their boxes, from where it crosses no neighbour. */
function fromSideToSide(from: Point, points: Point[], to: Point): Point[] {
  const reach = (Math.sign(to.x - from.x) * boxSize.width) / 2;
  const between = points.slice(1, -1).flatMap(({ x, y }, i) => {
    // Every second point is in a column of boxes, which the arrow must pass level.
    return i % 2 === 0
      ? [{ x, y }]
      : [
          { x: x - reach, y },
          { x: x + reach, y },
        ];
  });
  return [{ x: from.x + reach, y: from.y }, ...between, { x: to.x - reach, y: to.y }];
}

/** The layout leaves room under a box for a loop, but gives it no usable path. */
function loopUnder({ x, y }: Point, width: number): Pick<Arrow, "labelAt" | "points"> {
  const [bottom, reach] = [y + boxSize.height / 2, boxSize.width / 3];
  const labelAt = { x, y: bottom + 16, width };
  return { labelAt, points: [{ x: x + reach, y: bottom }, labelAt, { x: x - reach, y: bottom + 4 }] };
}

export function arrange({ vertices, edges }: Topology): Picture {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 16, edgesep: 14, ranksep: 56, marginx: 12, marginy: 12 });
  for (const v of vertices) graph.setNode(idOf(v), { ...boxSize });

  const bundles = new Map<string, [Edge, ...Edge[]]>();
  for (const e of edges) {
    const id = JSON.stringify([e.kind, idOf(e.from), idOf(e.to)]);
    bundles.set(id, [e, ...(bundles.get(id) ?? [])]);
  }
  const arrows = [...bundles].map(([id, bundle]) => {
    const { kind, from, to } = bundle[0];
    const label = labelOf(bundle[0], bundle.length - 1);
    const placed = {
      width: label === "" ? 0 : (label.length + 1) * labelCharacterWidth,
      height: 16,
      labelpos: "c",
      x: 0,
      y: 0,
      points: [] as Point[],
    };
    graph.setEdge(idOf(from), idOf(to), placed, kind);
    return { id, kind, edges: bundle, label, placed };
  });

  layout(graph);
  const { width, height } = graph.graph() as { width: number; height: number };
  const centreOf = (v: Vertex) => graph.node(idOf(v)) as Point;
  return {
    width,
    height,
    boxes: vertices.map((v) => ({ ...v, id: idOf(v), x: centreOf(v).x, y: centreOf(v).y })),
    arrows: arrows.map(({ placed: { x, y, width, points }, ...arrow }) => {
      const { from, to } = arrow.edges[0];
      if (idOf(from) === idOf(to)) return { ...arrow, ...loopUnder(centreOf(from), width) };
      return { ...arrow, labelAt: { x, y, width }, points: fromSideToSide(centreOf(from), points, centreOf(to)) };
    }),
  };
}
