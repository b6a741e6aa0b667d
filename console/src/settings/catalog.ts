// The settings that have named fields. Each is known by its policy key, which is its argument without the "x-".
import { bytes, count, duration } from "../lib/format";
import { textOf, type Value } from "../lib/json";

export type Target = "queue" | "stream" | "policy";

export interface Spec {
  key: string;
  label: string;
  /** A list is the values to choose from. */
  kind: "duration" | "count" | "bytes" | "number" | "text" | "exchange" | (string | boolean)[];
  hint?: string;
  /** A queue and a policy, unless given. */
  targets?: Target[];
}

const everywhere: Target[] = ["queue", "stream", "policy"];

export const retryGroup = "Retry";

export const groups: [title: string, specs: Spec[]][] = [
  [
    "Expiry and limits",
    [
      { key: "message-ttl", label: "Message TTL", kind: "duration" },
      { key: "expires", label: "Delete queue if unused for", kind: "duration" },
      { key: "max-length", label: "Most messages", kind: "count" },
      { key: "max-length-bytes", label: "Most bytes", kind: "bytes", targets: everywhere },
      { key: "overflow", label: "When full", kind: ["drop-head", "reject-publish", "reject-publish-dlx"] },
      { key: "max-age", label: "Stream keeps", kind: "text", hint: "Such as 30m, 12h or 7D.", targets: ["stream", "policy"] },
    ],
  ],
  [
    retryGroup,
    [
      { key: "delayed-retry-min", label: "First wait", kind: "duration" },
      { key: "delayed-retry-max", label: "Longest wait", kind: "duration" },
      { key: "delayed-retry-multiplier", label: "Multiplier", kind: "number" },
      { key: "delayed-retry-jitter", label: "Jitter in percent", kind: "number" },
      { key: "delivery-limit", label: "Most retries", kind: "count", hint: "The delivery limit. −1 is none." },
      { key: "delayed-retry-type", label: "Requeues that wait", kind: ["all", "failed", "returned", "disabled"] },
    ],
  ],
  [
    "Dead letters",
    [
      { key: "dead-letter-exchange", label: "Dead-letter exchange", kind: "exchange", hint: "The default one is amq.default." },
      { key: "dead-letter-routing-key", label: "Dead-letter routing key", kind: "text" },
      { key: "dead-letter-strategy", label: "Dead-letter strategy", kind: ["at-most-once", "at-least-once"] },
    ],
  ],
  [
    "Delivery",
    [
      { key: "max-priority", label: "Highest priority", kind: "count" },
      { key: "single-active-consumer", label: "Single active consumer", kind: [true, false] },
      { key: "consumer-timeout", label: "Consumer timeout", kind: "duration", targets: everywhere },
      { key: "message-deduplication", label: "Drop duplicates", kind: [true, false], targets: everywhere },
      { key: "deduplicate-by", label: "Duplicates' key", kind: "text", hint: "message_id, or a header.", targets: everywhere },
      { key: "cache-ttl", label: "Remember keys for", kind: "duration", targets: everywhere },
    ],
  ],
];

export const specs = groups.flatMap(([, inGroup]) => inGroup);

export const applies = (spec: Spec, target: Target) => (spec.targets ?? ["queue", "policy"]).includes(target);

export const keyOf = (argument: string) => argument.replace(/^x-/, "");

export const specOf = (argument: string) => specs.find((spec) => `x-${spec.key}` === argument);

export function describe(spec: Spec | undefined, value: Value): string {
  if (value === null) return "none";
  if (spec?.kind === "exchange" && value === "") return "(default)";
  if (typeof value !== "number") return textOf(value);
  if (spec?.kind === "duration") return duration(value);
  if (spec?.kind === "bytes") return bytes(value);
  return spec?.kind === "count" ? count(value) : textOf(value);
}
