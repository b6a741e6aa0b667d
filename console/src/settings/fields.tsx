import { useState } from "preact/hooks";
import { exchangeSegment } from "../api/client";
import { timeUnits } from "../lib/format";
import { isLine, type Table, type Value } from "../lib/json";
import { Entries, Field, Options, Row, SelectField, TableField, TextField } from "../ui/fields";
import { applies, groups, retryGroup, type Spec, specs, type Target } from "./catalog";
import { RetrySchedule } from "./retry";

type Units = readonly (readonly [string, number])[];

const byteUnits: Units = [
  ["GiB", 1 << 30],
  ["MiB", 1 << 20],
  ["KiB", 1 << 10],
  ["B", 1],
];

const isNumeric = ({ kind }: Spec) => kind === "duration" || kind === "bytes" || kind === "count" || kind === "number";

/** Reports whether a named field can hold a value without changing it. */
function fits(spec: Spec, value: Value | undefined): boolean {
  if (Array.isArray(spec.kind)) return spec.kind.some((choice) => choice === value);
  if (spec.kind === "exchange") return isLine(value) && value !== "amq.default";
  return isNumeric(spec) ? typeof value === "number" : isLine(value) && value !== "";
}

function QuantityField({ spec, initial }: { spec: Spec; initial?: number }) {
  const units = spec.kind === "duration" ? timeUnits : spec.kind === "bytes" ? byteUnits : undefined;
  const usual = spec.kind === "duration" ? 1000 : 1 << 20;
  const [unit, setUnit] = useState(!units ? 1 : initial ? (units.find(([, size]) => initial % size === 0)?.[1] ?? 1) : usual);
  const [amount] = useState(initial === undefined ? "" : String(initial / unit));
  return (
    <Field label={spec.label} hint={spec.hint}>
      {(ids) => (
        <div class="quantity">
          <input
            {...ids}
            type="number"
            name={spec.key}
            defaultValue={amount}
            step={spec.kind === "count" ? 1 : "any"}
            min={spec.key === "delivery-limit" ? -1 : 0}
          />
          {units && (
            <select
              name={`${spec.key}.unit`}
              aria-label={`Unit of ${spec.label}`}
              value={unit}
              onInput={(e) => setUnit(Number(e.currentTarget.value))}
            >
              <Options choices={units.map(([name, size]) => [String(size), name] as const)} />
            </select>
          )}
        </div>
      )}
    </Field>
  );
}

function SettingField({ spec, initial }: { spec: Spec; initial?: Value }) {
  const { key: name, label, hint, kind } = spec;
  if (isNumeric(spec)) return <QuantityField spec={spec} initial={typeof initial === "number" ? initial : undefined} />;
  const text = initial === undefined ? "" : kind === "exchange" ? exchangeSegment(String(initial)) : String(initial);
  if (!Array.isArray(kind)) return <TextField name={name} label={label} hint={hint} initial={text} />;
  return <SelectField name={name} label={label} initial={text} choices={[["", "Not set"], ...kind.map(String)]} />;
}

function valueIn(entries: Entries, { key, kind }: Spec): Value | undefined {
  const text = entries.text(key);
  if (text === "") return undefined;
  if (Array.isArray(kind)) return kind.find((choice) => String(choice) === text);
  if (kind === "text" || kind === "exchange") return kind === "exchange" && text === "amq.default" ? "" : text;
  return kind === "number" ? Number(text) : Math.round(Number(text) * (entries.number(`${key}.unit`) ?? 1));
}

function namedIn(entries: Entries, prefix = ""): Table {
  return Object.fromEntries(
    specs.flatMap((spec) => {
      const value = valueIn(entries, spec);
      return value === undefined ? [] : [[prefix + spec.key, value]];
    }),
  );
}

/** Reads SettingsFields, as a queue's arguments or a policy's definition. */
export const settingsIn = (entries: Entries, target: Target): Table => ({
  ...entries.table("other settings"),
  ...namedIn(entries, target === "policy" ? "" : "x-"),
});

/** The initial settings are a policy's. */
export function SettingsFields({ target, initial = {} }: { target: Target; initial?: Table }) {
  const isNamed = (key: string) => specs.some((spec) => spec.key === key && fits(spec, initial[key]));
  const part = (named: boolean) => Object.fromEntries(Object.entries(initial).filter(([key]) => isNamed(key) === named));
  const [first] = useState(part(true));
  const [current, setCurrent] = useState(first);
  const follow = (form: HTMLFormElement | null) => form && setCurrent(namedIn(new Entries(form)));
  return (
    <fieldset class="stack" aria-label="Settings" onInput={(e) => follow(e.currentTarget.form)}>
      {groups.map(([title, all], i) => {
        const offered = all.filter((spec) => applies(spec, target));
        return (
          offered.length > 0 && (
            <details key={title} open={i === 0 || offered.some((spec) => spec.key in first)}>
              <summary>{title}</summary>
              <Row>
                {offered.map((spec) => (
                  <SettingField key={spec.key} spec={spec} initial={first[spec.key]} />
                ))}
              </Row>
              {title === retryGroup && <RetrySchedule settings={current} />}
            </details>
          )
        );
      })}
      <TableField label={target === "policy" ? "Other keys" : "Other arguments"} name="other settings" initial={part(false)} />
    </fieldset>
  );
}
