const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const unknown = "–";

export const count = (n: number | undefined) => (n === undefined ? unknown : whole.format(n));
export const compact = (n: number) => short.format(n);
export const plural = (n: number, noun: string, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;
export const percent = (share: number) => `${whole.format(share * 100)}%`;
export const yesNo = (on: boolean) => (on ? "yes" : "no");

/** The API leaves out the rates of what has never happened. */
export const rate = (details?: { rate: number }) => {
  const n = details?.rate ?? 0;
  return `${(Math.abs(n) < 100 ? tenths : whole).format(n)}/s`;
};

export function bytes(n: number | undefined): string {
  if (n === undefined) return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${tenths.format(n / 1024 ** power)} ${units[power]}`;
}

export const timeUnits = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

/** Gives milliseconds in the two largest units that they fill. */
export function duration(millis: number): string {
  const total = Math.round(millis);
  const at = timeUnits.findIndex(([, size]) => total >= size);
  const [large, small] = [timeUnits[at], timeUnits[at + 1]];
  if (!large) return "0 s";
  if (large[0] === "s") return `${tenths.format(total / 1000)} s`;
  const rest = small ? Math.floor((total % large[1]) / small[1]) : 0;
  return `${count(Math.floor(total / large[1]))} ${large[0]}${small && rest > 0 ? ` ${rest} ${small[0]}` : ""}`;
}

export const clock = (at: number) => new Date(at).toLocaleTimeString("en-GB");

/** Gives the local time in ISO 8601's order, which Sweden's format has. */
export const moment = (at: number | string) => new Date(at).toLocaleString("sv-SE");

export function relative(at: number | string): string {
  const ahead = new Date(at).getTime() - Date.now();
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
