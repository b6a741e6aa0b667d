import { api } from "../api/client";
import { type Loaded, once, usePoll } from "../api/poll";
import { isAdministrator, isMonitor } from "../api/rights";
import type { Cluster, FederationLink, Finding, Page, Shovel } from "../api/types";
import { count } from "../lib/format";
import { href } from "../lib/location";
import { Name } from "../ui/links";
import { PagePager, usePage } from "../ui/list";
import { Await, Badge, Heading, Problem } from "../ui/page";
import { type Concern, clusterConcerns, concernOf, linkConcerns } from "./findings";

/** The concerns that come from the state of the cluster and of links, and the reason if that is unknown. */
function useWiderConcerns(): [Concern[], string | undefined] {
  const watched = (list: string) => (isMonitor() ? api([list]) : undefined);
  const cluster = usePoll<Cluster>(watched("cluster"));
  const shovels = usePoll<Shovel[]>(watched("shovels"));
  const links = usePoll<FederationLink[]>(watched("federation-links"));
  const failure = [cluster, shovels, links].find(({ error }) => error && error.status !== 0)?.error;
  return [
    [...clusterConcerns(cluster.data ?? { clustered: false }), ...linkConcerns(shovels.data ?? [], links.data ?? [])],
    failure?.message,
  ];
}

/** Findings cover only the user's vhosts, and a monitor may have none. */
function NoConcerns() {
  // Every vhost has exchanges, and unlike the list of vhosts this one takes a permission.
  const reach = usePoll<Page<unknown>>(
    isAdministrator() ? undefined : api(["exchanges"], { page: 1, page_size: 1, columns: "name" }),
    once,
  );
  if (isAdministrator()) return <p class="notice good">Nothing needs attention.</p>;
  return (
    <Await loaded={reach}>
      {({ total_count }) =>
        total_count > 0 ? (
          <p class="notice good">Nothing needs attention in the vhosts that you may use.</p>
        ) : (
          <p class="notice warning">
            No queue was examined, since you have no permission in any vhost. One that allows nothing is enough.
          </p>
        )
      }
    </Await>
  );
}

function Concerns({ loaded }: { loaded: Loaded<Page<Finding>> }) {
  const [wider, failure] = useWiderConcerns();
  const show = (page: Page<Finding>) => {
    const concerns = [...(page.page === 1 ? wider : []), ...page.items.map(concernOf)];
    if (concerns.length === 0) return !failure && <NoConcerns />;
    concerns.sort((a, b) => a.severity.localeCompare(b.severity));
    return (
      <ul class="concerns">
        {concerns.map(({ severity, words: [before, subject, after], advice, cause, vhost }) => (
          <li key={[cause, before, subject, after].join()} class={severity}>
            <Badge tone={severity}>{severity}</Badge>
            <div>
              <a href={cause}>
                {before} <Name>{subject}</Name> {after}
              </a>
              <p>
                {advice}{" "}
                {vhost && vhost !== "/" && (
                  <span>
                    In vhost <Name>{vhost}</Name>.
                  </span>
                )}
              </p>
            </div>
          </li>
        ))}
      </ul>
    );
  };
  return (
    <>
      {failure && <Problem>The state of the cluster or of its links is unknown: {failure}</Problem>}
      <Await loaded={loaded}>{show}</Await>
    </>
  );
}

const briefCount = 6;

/** Findings change slowly, and cost the broker a look at every queue. */
const sparingly = { restFactor: 100 };

export function WorstConcerns() {
  const loaded = usePoll<Page<Finding>>(api(["attention"], { page: 1, page_size: briefCount }), sparingly);
  const more = (loaded.data?.total_count ?? 0) - briefCount;
  return (
    <>
      <Concerns loaded={loaded} />
      {more > 0 && (
        <p>
          <a href={href(["attention"])}>{count(more)} more</a>
        </p>
      )}
    </>
  );
}

export function AttentionPage() {
  const loaded = usePage<Finding>(["attention"], {}, sparingly);
  return (
    <>
      <Heading title="Needs attention" />
      <Concerns loaded={loaded} />
      {loaded.data && loaded.data.page_count > 1 && <PagePager what="findings" page={loaded.data} />}
    </>
  );
}
