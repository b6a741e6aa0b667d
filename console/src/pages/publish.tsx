import { api, exchangeSegment, post } from "../api/client";
import { Action } from "../ui/action";
import { CheckField, type Entries, NumberField, Row, SelectField, TableField, TextArea, TextField } from "../ui/fields";

const textProperties = [
  ["content_type", "Content type"],
  ["content_encoding", "Content encoding"],
  ["message_id", "Message id"],
  ["correlation_id", "Correlation id"],
  ["reply_to", "Reply to"],
  ["type", "Type"],
  ["app_id", "App id"],
  ["expiration", "Expiration in ms"],
] as const;

/** With a queue, it publishes to that through the default exchange. */
export function Publish({ vhost, exchange = "", queue }: { vhost: string; exchange?: string; queue?: string }) {
  const publish = async (entries: Entries) => {
    const headers = entries.table("headers");
    const { routed } = await post<{ routed: boolean }>(api(["exchanges", vhost, exchangeSegment(exchange), "publish"]), {
      routing_key: queue ?? entries.text("routing_key"),
      payload: entries.text("payload"),
      payload_encoding: entries.text("encoding"),
      properties: {
        ...Object.fromEntries(textProperties.map(([name]) => [name, entries.text(name) || undefined])),
        delivery_mode: entries.has("persistent") ? 2 : 1,
        priority: entries.number("priority"),
        headers: Object.keys(headers).length > 0 ? headers : undefined,
      },
    });
    if (!routed) throw new Error("The message reached no queue, and was dropped. No binding matches it.");
    return "Published the message.";
  };
  return (
    <Action label="Publish" title="Publish a message" run={publish}>
      {queue === undefined && <TextField label="Routing key" name="routing_key" />}
      <TextArea label="Body" name="payload" rows={5} />
      <Row>
        <SelectField
          label="The body is"
          name="encoding"
          choices={[
            ["string", "Text"],
            ["base64", "Base64"],
          ]}
        />
        <div class="checks">
          <CheckField label="Persistent" name="persistent" initial />
        </div>
      </Row>
      <TableField label="Headers" name="headers" />
      <details>
        <summary>Properties</summary>
        <Row>
          {textProperties.map(([name, label]) => (
            <TextField key={name} label={label} name={name} />
          ))}
          <NumberField label="Priority" name="priority" min={0} max={255} />
        </Row>
      </details>
    </Action>
  );
}
