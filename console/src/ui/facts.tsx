import type { ComponentChildren } from "preact";
import { type Table, textOf } from "../lib/json";
import { Name } from "./links";

export type Fact = [label: string, value: ComponentChildren];

/** Leaves out the facts that have no value. */
export const Facts = ({ facts }: { facts: Fact[] }) => (
  <dl class="facts">
    {facts
      .filter(([, value]) => value !== undefined && value !== null && value !== false && value !== "")
      .map(([label, value]) => (
        <div key={label}>
          <dt>
            <Name>{label}</Name>
          </dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

export const factsOf = (table: Table): Fact[] =>
  Object.entries(table).map(([name, value]) => [name, <code key={name}>{textOf(value) || '""'}</code>]);

/** A field table in the room of a table's cell. */
export const Pairs = ({ table }: { table: Table }) => (
  <span class="pairs">
    {Object.entries(table).map(([name, value]) => (
      <code key={name}>
        {name}: {textOf(value) || '""'}
      </code>
    ))}
  </span>
);

/** The few figures that a page is about. */
export const Tiles = ({ tiles }: { tiles: [label: string, value: string, to?: string][] }) => (
  <dl class="tiles">
    {tiles.map(([label, value, to]) => (
      <div key={label}>
        <dt>{to ? <a href={to}>{label}</a> : label}</dt>
        <dd>{value}</dd>
      </div>
    ))}
  </dl>
);
