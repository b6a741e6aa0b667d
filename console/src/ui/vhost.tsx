// The vhost in the URL's query narrows lists, and is the one that forms offer first.
import { amended, go, usePlace } from "../lib/location";
import { Options, SelectField, useNames } from "./fields";
import { Name } from "./links";
import type { Column } from "./table";

export const useVHost = () => usePlace().query.get("vhost") ?? undefined;

/** The path of a list whose routes end in the vhost. */
export const within = (list: string[], vhost: string | undefined) => (vhost === undefined ? list : [...list, vhost]);

/** The path of a list whose routes are under the vhost's. */
export const under = (list: string, vhost: string | undefined) => (vhost === undefined ? [list] : ["vhosts", vhost, list]);

export const vhostColumn = (chosen: string | undefined): Column<{ vhost: string }> | false =>
  chosen === undefined && { label: "Vhost", sort: "vhost", minor: true, cell: (item) => <Name>{item.vhost}</Name> };

export function VHostFilter() {
  const vhost = useVHost();
  const names = new Set([...(useNames("vhosts") ?? []), ...(vhost ? [vhost] : [])]);
  return (
    <label class="inline">
      Vhost
      <select value={vhost ?? ""} onChange={(e) => go(amended({ vhost: e.currentTarget.value || undefined, page: undefined }))}>
        <Options choices={[["", "All"], ...names]} />
      </select>
    </label>
  );
}

export function VHostField() {
  return <SelectField label="Vhost" name="vhost" required initial={useVHost()} choices={useNames("vhosts") ?? []} />;
}
