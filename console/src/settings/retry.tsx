import { count, duration, plural } from "../lib/format";
import { type Table, textOf } from "../lib/json";

const shownMax = 10;
const exponentialMax = 3_600_000;

function numberAt(settings: Table, key: string): number | undefined {
  const n = settings[key] === undefined ? Number.NaN : Number(textOf(settings[key]));
  return Number.isFinite(n) ? n : undefined;
}

/** The wait before retry n, as the broker reckons it in settings.Retry.Wait. */
function waitBefore(n: number, least: number, most: number | undefined, multiplier: number | undefined): number {
  if (!multiplier) return Math.min(least * n, most ?? least);
  return Math.min(least * multiplier ** (n - 1), most ?? Math.max(least, exponentialMax));
}

/** Shows what becomes of a message that keeps failing. The settings are by policy key, and complete if no others can apply. */
export function RetrySchedule({ settings, complete }: { settings: Table; complete?: boolean }) {
  const [least, most, multiplier, jitter] = ["min", "max", "multiplier", "jitter"].map((name) =>
    numberAt(settings, `delayed-retry-${name}`),
  );
  const stated = numberAt(settings, "delivery-limit");
  const limit = stated === undefined || stated < 0 ? Number.POSITIVE_INFINITY : stated;
  const waiting = least !== undefined && least > 0 && settings["delayed-retry-type"] !== "disabled";
  const waits = waiting
    ? Array.from({ length: Math.min(limit, shownMax) }, (_, i) => waitBefore(i + 1, least, most, multiplier))
    : [];
  const dropped = `dropped, ${complete ? "since the queue has no" : "unless the queue has a"} dead-letter exchange`;
  const fate = "dead-letter-exchange" in settings ? "dead-lettered" : dropped;
  const total = waits.length === limit && limit > 0 ? ` and ${duration(waits.reduce((a, b) => a + b))} of waiting` : "";
  return (
    <div class="schedule">
      <p>
        {waiting
          ? `A requeued message waits${jitter ? `, give or take ${count(jitter)}%` : ""}:`
          : "A requeued message is delivered again at once."}
      </p>
      {waits.length > 0 && (
        <ol aria-label="Retry schedule">
          {waits.map((wait, i) => (
            <li key={i}>{duration(wait)}</li>
          ))}
          {limit > shownMax && <li>…</li>}
        </ol>
      )}
      <p>
        {Number.isFinite(limit)
          ? `After ${plural(limit, "retry", "retries")}${total} it is ${fate}.`
          : "No limit on retries is set here."}
      </p>
    </div>
  );
}
