import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { api } from "../api/client";
import { once, usePoll } from "../api/poll";
import { linesOf, parseLines, type Table } from "../lib/json";

/** What a form holds. */
export class Entries {
  readonly #data: FormData;

  constructor(form: HTMLFormElement) {
    this.#data = new FormData(form);
  }

  text(name: string): string {
    const value = this.#data.get(name);
    return typeof value === "string" ? value : "";
  }

  number(name: string): number | undefined {
    return this.text(name) === "" ? undefined : Number(this.text(name));
  }

  has(name: string): boolean {
    return this.#data.has(name);
  }

  all(name: string): string[] {
    return this.#data.getAll(name).filter((value) => typeof value === "string");
  }

  /** Reads a TableField. */
  table(name: string): Table {
    return parseLines(this.text(name), `In the ${name}`);
  }

  file(name: string): File {
    const value = this.#data.get(name);
    if (!(value instanceof File)) throw new Error("Choose a file.");
    return value;
  }
}

interface Labelled {
  label: string;
  hint?: string;
}

interface FieldProps extends Labelled {
  name: string;
  initial?: string | number;
  required?: boolean;
}

export function Field({
  label,
  hint,
  children,
}: Labelled & { children: (ids: { id: string; "aria-describedby"?: string }) => ComponentChildren }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": hint && `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** Keeps a field's first value, so that a refresh behind the form changes nothing in it. */
const useInitial = (initial: string | number | undefined) => useState(String(initial ?? ""))[0];

export function TextField({ name, initial, required, ...labelled }: FieldProps) {
  const value = useInitial(initial);
  return (
    <Field {...labelled}>
      {(ids) => (
        <input
          {...ids}
          name={name}
          defaultValue={value}
          required={required}
          autocomplete="off"
          autocapitalize="off"
          spellcheck={false}
        />
      )}
    </Field>
  );
}

export function NumberField({ name, initial, required, min, max, ...labelled }: FieldProps & { min?: number; max?: number }) {
  const value = useInitial(initial);
  return (
    <Field {...labelled}>
      {(ids) => <input {...ids} type="number" name={name} defaultValue={value} required={required} min={min} max={max} />}
    </Field>
  );
}

export function TextArea({ name, initial, required, rows = 2, ...labelled }: FieldProps & { rows?: number }) {
  const value = useInitial(initial);
  return (
    <Field {...labelled}>
      {(ids) => (
        <textarea
          {...ids}
          name={name}
          defaultValue={value}
          required={required}
          rows={rows}
          autocapitalize="off"
          spellcheck={false}
        />
      )}
    </Field>
  );
}

export const TableField = ({ initial = {}, ...field }: Labelled & { name: string; initial?: Table }) => (
  <TextArea hint={'One name = value on each line. Quote a value to keep it text: "7".'} {...field} initial={linesOf(initial)} />
);

/** A value, or a value and its label. */
export type Choice = string | readonly [string, string];

export const Options = ({ choices }: { choices: readonly Choice[] }) => (
  <>
    {choices
      .map((choice) => (typeof choice === "string" ? [choice, choice] : choice))
      .map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
  </>
);

interface SelectProps extends FieldProps {
  choices: readonly Choice[];
  onChange?: (value: string) => void;
}

export function SelectField({ name, initial, required, choices, onChange, ...labelled }: SelectProps) {
  const [chosen, setChosen] = useState(initial);
  const values = choices.map((choice) => (typeof choice === "string" ? choice : choice[0]));
  const change = (value: string) => {
    setChosen(value);
    onChange?.(value);
  };
  return (
    <Field {...labelled}>
      {(ids) => (
        <select
          {...ids}
          name={name}
          required={required}
          value={values.find((value) => value === chosen) ?? values[0]}
          onInput={(e) => change(e.currentTarget.value)}
        >
          <Options choices={choices} />
        </select>
      )}
    </Field>
  );
}

export function CheckField({ label, name, value, initial }: { label: string; name: string; value?: string; initial?: boolean }) {
  const [checked] = useState(initial);
  return (
    <label class="check">
      <input type="checkbox" name={name} value={value ?? "on"} defaultChecked={checked} />
      {label}
    </label>
  );
}

/** The names in one of the API's lists. */
export function useNames(list: string): string[] | undefined {
  return usePoll<{ name: string }[]>(api([list], { columns: "name" }), once).data?.map((item) => item.name);
}

export const Row = ({ children }: { children: ComponentChildren }) => <div class="row">{children}</div>;
