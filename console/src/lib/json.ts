// JSON whose numbers stay as they were written: a 64-bit id must not be rounded,
// and a headers exchange tells 1.0 from 1.

/** A number that JavaScript would write otherwise. JSON.stringify writes its text. */
interface RawNumber {
  readonly rawJSON: string;
}

export type Value = string | number | boolean | null | RawNumber | Value[] | Table;
export interface Table {
  [name: string]: Value;
}

const rawJSON = (JSON as { rawJSON?: (text: string) => RawNumber }).rawJSON;

/** In a browser without JSON.rawJSON, this is JSON.parse. */
export function parseExact(text: string): Value {
  return JSON.parse(text, (_name, value: Value, context?: { source?: string }) =>
    typeof value === "number" && rawJSON && context?.source && context.source !== String(value) ? rawJSON(context.source) : value,
  );
}

export const isTable = (value: Value | undefined): value is Table =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

export const textOf = (value: Value | undefined) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** Reads what someone typed: JSON if it is, and otherwise a string. */
export function parseTyped(text: string): Value {
  try {
    return parseExact(text);
  } catch {
    return text;
  }
}

/** A field of one line drops the line breaks of other text. */
export const isLine = (value: Value | undefined): value is string => typeof value === "string" && !/[\r\n]/.test(value);

/** Undoes parseTyped, in a way that parseLines keeps. */
export const typedText = (value: Value) =>
  isLine(value) && value.trim() === value && parseTyped(value) === value ? value : JSON.stringify(value);

/** Reads lines of "name = value". */
export function parseLines(text: string, what: string): Table {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return Object.fromEntries(
    lines.map((line) => {
      const at = line.indexOf("=");
      const name = line.slice(0, Math.max(at, 0)).trim();
      if (name === "") throw new Error(`${what}: write “${line.trim()}” as name = value.`);
      return [name, parseTyped(line.slice(at + 1).trim())];
    }),
  );
}

export const linesOf = (table: Table) =>
  Object.entries(table)
    .map(([name, value]) => `${name} = ${typedText(value)}`)
    .join("\n");

/** Lays out JSON by changing only its white space. It returns nothing for other text. */
export function indent(text: string): string | undefined {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  const depthMax = 40; // or deep nesting would make the result quadratic in size
  let depth = 0;
  const newline = (step: number) => {
    depth += step;
    return `\n${"  ".repeat(Math.min(depth, depthMax))}`;
  };
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline(0);
    return token === ":" ? ": " : token.trim();
  });
}
