import { useEffect, useState } from "preact/hooks";
import { post, queuePath, remove } from "../api/client";
import { refresh, usePoll } from "../api/poll";
import type { Named, Redrive } from "../api/types";
import { count, plural } from "../lib/format";
import { Action, QuickAction } from "../ui/action";
import { type Entries, NumberField, Row, SelectField, TextField } from "../ui/fields";
import { deathReasons } from "./message";

export function StartRedrive({ queue }: { queue: Named }) {
  const start = async (entries: Entries) => {
    await post(queuePath(queue, "redrive"), {
      count: entries.number("count"),
      rate: entries.number("rate"),
      reason: entries.text("reason"),
      destination: entries.text("destination"),
    });
    return "Started the redrive.";
  };
  return (
    <Action label="Redrive" title="Redrive dead letters" run={start}>
      <p>Each ready dead letter goes back to the queue in which it last died. One whose queue is missing or full stays here.</p>
      <Row>
        <SelectField label="Those that" name="reason" choices={[["", "died in any way"], ...deathReasons]} />
        <TextField label="To this queue instead" name="destination" />
        <NumberField label="At most" name="count" min={1} hint="Empty for all." />
        <NumberField label="Messages a second" name="rate" min={1} hint="Empty for no limit." />
      </Row>
    </Action>
  );
}

/** Shows the queue's latest redrive, if it has had one. */
export function RedriveProgress({ queue }: { queue: Named }) {
  const [running, setRunning] = useState(false);
  const path = queuePath(queue, "redrive");
  const job = usePoll<Redrive>(path, { everyMillis: running ? 500 : undefined }).data;
  useEffect(() => {
    if (running && job?.state !== "running") refresh(); // the queue's figures and messages are now out of date
    setRunning(job?.state === "running");
  }, [running, job?.state]);
  if (!job) return null;
  const tone = job.state === "failed" ? "critical" : job.skipped > 0 || job.state === "stopped" ? "warning" : "good";
  return (
    <div class={`notice ${tone}`}>
      <span>
        {job.state === "running" ? "Redriving" : `The last redrive ${job.state}`}: {count(job.moved)} of{" "}
        {plural(job.total, "message")} moved
        {job.skipped > 0 && `, and ${count(job.skipped)} left here as not chosen or with nowhere to go`}. {job.error}
      </span>
      {job.state === "running" && (
        <>
          <progress aria-label="Redrive" max={job.total} value={job.moved + job.skipped} />
          <QuickAction label="Stop" run={() => remove(path).then(() => "Stopped the redrive.")} />
        </>
      )}
    </div>
  );
}
