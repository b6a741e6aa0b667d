// The ways to show a message's body.
import { indent } from "../lib/json";

export const bytesOf = (base64: string) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** Returns nothing unless the bytes are UTF-8 text. A cut body may end within a character. */
export function asText(body: Uint8Array, cut: boolean): string | undefined {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(body, { stream: cut });
    return /[^\P{Cc}\t\n\r]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

function asHex(body: Uint8Array): string {
  const hex = (n: number, digits: number) => n.toString(16).padStart(digits, "0");
  const lines = [];
  for (let at = 0; at < body.length; at += 16) {
    const row = [...body.subarray(at, at + 16)];
    const letters = row.map((b) => (b >= 0x20 && b < 0x7f ? String.fromCharCode(b) : "."));
    lines.push(
      `${hex(at, 6)}  ${row
        .map((b) => hex(b, 2))
        .join(" ")
        .padEnd(47)}  ${letters.join("")}`,
    );
  }
  return lines.join("\n");
}

export type View = [name: "JSON" | "Text" | "Hex", render: () => string];

/** Returns the views that suit a body, the best first. */
export function viewsOf(body: Uint8Array, cut: boolean): [View, ...View[]] {
  const text = asText(body, cut);
  const hex: View = ["Hex", () => asHex(body)];
  if (text === undefined) return [hex, ["Text", () => new TextDecoder().decode(body)]];
  const json = indent(text);
  return json === undefined ? [["Text", () => text], hex] : [["JSON", () => json], ["Text", () => text], hex];
}
