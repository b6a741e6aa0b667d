import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../api/client";
import { type PollOptions, usePoll } from "../api/poll";
import type { Page } from "../api/types";
import { count } from "../lib/format";
import { amended, integerIn, type Query, replace, usePlace } from "../lib/location";
import { Await } from "./page";
import { DataTable, type TableProps } from "./table";

const pageSize = 50;
const typingMillis = 200;

function Search({ label }: { label: string }) {
  const { query } = usePlace();
  const name = query.get("name") ?? "";
  const [typed, setTyped] = useState<string>();
  const timer = useRef<number | undefined>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  const type = (text: string) => {
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      replace(amended({ name: text || undefined, page: undefined }));
      setTyped(undefined);
    }, typingMillis);
  };
  return (
    <div class="search">
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={typed ?? name}
        onInput={(e) => type(e.currentTarget.value)}
      />
      <label class="check">
        <input
          type="checkbox"
          checked={query.has("regex")}
          onChange={(e) => replace(amended({ regex: e.currentTarget.checked ? 1 : undefined, page: undefined }))}
        />
        Regex
      </label>
    </div>
  );
}

export function Pager({ label, summary, previous, next }: { label: string; summary: string; previous?: string; next?: string }) {
  return (
    <nav class="pager" aria-label={label}>
      <span>{summary}</span>
      {previous && <a href={previous}>Previous</a>}
      {next && <a href={next}>Next</a>}
    </nav>
  );
}

export function PagePager({ what, page }: { what: string; page: Page<unknown> }) {
  const first = (page.page - 1) * page.page_size + 1;
  const of = page.filtered_count < page.total_count ? ` that match, among ${count(page.total_count)}` : "";
  return (
    <Pager
      label={`Pages of ${what}`}
      summary={`${count(first)}–${count(first + page.items.length - 1)} of ${count(page.filtered_count)}${of}`}
      previous={page.page > 1 ? amended({ page: page.page - 1 }) : undefined}
      next={page.page < page.page_count ? amended({ page: page.page + 1 }) : undefined}
    />
  );
}

/** Follows the page that the URL names, and returns to the first if the list shrinks away under it. */
export function usePage<T>(path: string[], asked: Query, options?: PollOptions) {
  const page = integerIn(usePlace().query, "page", 1);
  const loaded = usePoll<Page<T>>(api(path, { page, page_size: pageSize, ...asked }), options);
  const beyond = loaded.error?.kind === "page_out_of_range";
  useEffect(() => {
    if (beyond) replace(amended({ page: undefined }));
  }, [beyond]);
  return loaded;
}

interface ListProps<T> extends TableProps<T> {
  path: string[];
  /** What the broker searches in, if that is not the name. With null there is no search. */
  searchBy?: string | null;
  exact?: boolean;
}

/** A list that the broker searches, sorts and pages as the URL says. A view has one at most. */
export function List<T>({ path, searchBy = "name", exact, ...table }: ListProps<T>) {
  const { query } = usePlace();
  const order = { sort: query.get("sort") ?? "", reverse: query.has("reverse") };
  const name = query.get("name") ?? undefined;
  const loaded = usePage<T>(
    path,
    { name, use_regex: String(query.has("regex")), sort: order.sort || undefined, sort_reverse: String(order.reverse) },
    { exact },
  );
  return (
    <div class="stack" aria-busy={loaded.loading}>
      {searchBy !== null && <Search label={`Search by ${searchBy}`} />}
      <Await loaded={loaded}>
        {(page) => (
          <>
            <DataTable
              {...table}
              items={page.items}
              order={order}
              empty={page.total_count > 0 ? `None of the ${count(page.total_count)} ${table.what} match.` : table.empty}
            />
            {page.items.length > 0 && <PagePager what={table.what} page={page} />}
          </>
        )}
      </Await>
    </div>
  );
}
