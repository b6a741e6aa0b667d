import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { refresh } from "../api/poll";
import { messageOf } from "../lib/format";
import { Store, useStore } from "../lib/store";
import { Entries } from "./fields";
import { Problem } from "./page";

const outcome = new Store<{ text: string; failed?: boolean } | undefined>(undefined);
const outcomeMillis = 8000;

function announce(text: string, failed?: boolean): void {
  const said = { text, failed };
  outcome.set(text ? said : undefined);
  setTimeout(() => outcome.value === said && outcome.set(undefined), outcomeMillis);
}

/** Says what the last action did. */
export function Outcome() {
  const said = useStore(outcome);
  return (
    <div class="outcome" role="status">
      {said && <p class={`notice ${said.failed ? "critical" : "good"}`}>{said.text}</p>}
    </div>
  );
}

/** Runs a form's work once at a time, and keeps its error. */
export function useSubmit(work: (entries: Entries) => Promise<void>) {
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  const onSubmit = async (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    if (state.busy) return;
    const entries = new Entries(event.currentTarget);
    setState({ busy: true });
    try {
      await work(entries);
      setState({});
    } catch (error) {
      setState({ error: messageOf(error) });
    }
  };
  return { ...state, onSubmit };
}

interface ActionProps {
  label: string;
  title: string;
  /** The dialog's button, if that is not the label. */
  verb?: string;
  tone?: "primary" | "danger";
  /** Does the work, and returns a sentence that says what it did, or "" if that is plain to see. */
  run: (entries: Entries) => Promise<string>;
  /** The dialog's fields, or what will be lost. */
  children: ComponentChildren;
}

function Dialog({ label, title, verb, tone, run, children, onClose }: ActionProps & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { busy, error, onSubmit } = useSubmit(async (entries) => {
    try {
      announce(await run(entries));
    } catch (error) {
      // Closing the dialog does not stop the work, whose failure must still show.
      if (!dialog.current?.open) announce(`${verb ?? label} failed: ${messageOf(error)}`, true);
      throw error;
    }
    dialog.current?.close();
    refresh();
  });
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form onSubmit={onSubmit}>
        <h2 id={titleId}>{title}</h2>
        <div class="stack">{children}</div>
        <footer>
          {error && <Problem>{error}</Problem>}
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="submit" class={tone === "danger" ? "danger solid" : "primary"} aria-disabled={busy}>
              {busy ? "Working…" : (verb ?? label)}
            </button>
          </div>
        </footer>
      </form>
    </dialog>
  );
}

/** A button that asks before it acts. */
export function Action(props: ActionProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={props.tone} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {props.label}
      </button>
      {open && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

/** A button for what loses nothing, and so acts at once. */
export function QuickAction({ label, run, readOnly }: { label: string; run: () => Promise<string>; readOnly?: boolean }) {
  const act = () =>
    run()
      .then(announce, (error) => announce(messageOf(error), true))
      .finally(readOnly ? undefined : refresh);
  return (
    <button type="button" onClick={act}>
      {label}
    </button>
  );
}
