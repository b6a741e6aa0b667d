import type { ComponentChildren } from "preact";
import { amended } from "../lib/location";
import { Empty } from "./page";

export interface Column<T> {
  label: string;
  cell: (item: T) => ComponentChildren;
  /** The API's field to sort by. */
  sort?: string;
  /** Numbers sort from the greatest. A column of actions shows no label. */
  kind?: "number" | "actions";
  /** A phone leaves it out. */
  minor?: boolean;
}

export interface Order {
  sort: string;
  reverse: boolean;
}

export interface TableProps<T> {
  /** What the rows are, in the plural. */
  what: string;
  columns: (Column<T> | false)[];
  identify: (item: T) => (string | undefined)[];
  empty?: string;
}

export const byName = (item: { vhost?: string; name: string }) => [item.vhost, item.name];

const classOf = <T,>(column: Column<T>) => `${column.kind ?? ""} ${column.minor ? "minor" : ""}`;

function Header<T>({ column, order }: { column: Column<T>; order?: Order }) {
  if (!order || !column.sort) {
    return (
      <th scope="col" class={classOf(column)}>
        <span class={column.kind === "actions" ? "unseen" : ""}>{column.label}</span>
      </th>
    );
  }
  const sorted = order.sort === column.sort;
  const reverse = sorted ? !order.reverse : column.kind === "number";
  return (
    <th scope="col" class={classOf(column)} aria-sort={sorted ? (order.reverse ? "descending" : "ascending") : undefined}>
      <a href={amended({ sort: column.sort, reverse: reverse ? 1 : undefined, page: undefined })}>{column.label}</a>
    </th>
  );
}

/** With an order, the headers are links that change it. */
export function DataTable<T>({ what, columns, identify, empty, items, order }: TableProps<T> & { items: T[]; order?: Order }) {
  if (items.length === 0) return <Empty>{empty ?? `There are no ${what}.`}</Empty>;
  const shown = columns.filter((column) => column !== false);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="table" tabIndex={0} aria-label={`Table of ${what}`}>
      <table>
        <thead>
          <tr>
            {shown.map((column) => (
              <Header key={column.label} column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {items.map((item) => (
            <tr key={JSON.stringify(identify(item))}>
              {shown.map((column) => (
                <td key={column.label} class={classOf(column)}>
                  {column.cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
