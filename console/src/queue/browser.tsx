import type { ComponentChildren } from "preact";
import { api, decode, request } from "../api/client";
import { once, refresh, usePoll } from "../api/poll";
import type { Message, Named } from "../api/types";
import { count } from "../lib/format";
import { amended, go, integerIn, usePlace } from "../lib/location";
import { useSubmit } from "../ui/action";
import { TextField } from "../ui/fields";
import { Pager } from "../ui/list";
import { Await, Empty } from "../ui/page";
import { positionHint } from "./groups";
import { MessageItem } from "./message";

const pageSize = 20;
const shownBytesMax = 64 << 10;

function Position({ offset }: { offset?: string }) {
  const { onSubmit } = useSubmit(async (entries) =>
    go(amended({ offset: entries.text("offset").trim() || undefined, skip: undefined })),
  );
  return (
    <form class="position" onSubmit={onSubmit}>
      <TextField key={offset} label="Start at" name="offset" hint={positionHint} initial={offset} />
      <button type="submit">Go</button>
    </form>
  );
}

/** Shows messages and consumes none. It does not refresh by itself, so that what is being read stays put. */
export function MessageBrowser({ vhost, name, isStream, actions }: Named & { isStream?: boolean; actions?: ComponentChildren }) {
  const { query } = usePlace();
  const [skip, offset] = [integerIn(query, "skip", 0), query.get("offset") ?? undefined];
  const path = ["queues", vhost, name, "messages"];
  // One more than is shown tells whether there is a next page.
  const loaded = usePoll<Message[]>(
    api(path, { offset, skip, count: pageSize + 1, encoding: "base64", truncate: shownBytesMax }),
    { ...once, exact: true },
  );

  const whole = async (shown: Message, at: number) => {
    const [found] = decode<Message[]>(await request("GET", api(path, { offset, skip: at, count: 1, encoding: "base64" })));
    const start = shown.payload.slice(0, -4); // without the padding
    if (
      found?.published_at !== shown.published_at ||
      found.payload_bytes !== shown.payload_bytes ||
      !found.payload.startsWith(start)
    ) {
      throw new Error("The queue has moved on. Reload the messages, and try again.");
    }
    return found;
  };

  return (
    <>
      <div class="heading">
        <p class="quiet">Looking consumes nothing and changes nothing.</p>
        <div class="actions">
          <button type="button" onClick={refresh}>
            Reload
          </button>
          {actions}
        </div>
      </div>
      {isStream && <Position offset={offset} />}
      <Await loaded={loaded.loading ? { loading: true } : loaded}>
        {(messages) => (
          <>
            {messages.length === 0 && <Empty>There are no messages{skip > 0 || offset ? " from here on" : ""}.</Empty>}
            <div class="messages">
              {messages.slice(0, pageSize).map((m, i) => (
                <MessageItem
                  key={`${skip + i} ${m.published_at}`}
                  vhost={vhost}
                  message={m}
                  place={skip + i + 1}
                  open={i === 0}
                  whole={() => whole(m, skip + i)}
                />
              ))}
            </div>
            <Pager
              label="Pages of messages"
              summary={messages.length > 0 ? `${count(skip + 1)}–${count(skip + Math.min(messages.length, pageSize))}` : ""}
              previous={skip > 0 ? amended({ skip: Math.max(0, skip - pageSize) || undefined }) : undefined}
              next={messages.length > pageSize ? amended({ skip: skip + pageSize }) : undefined}
            />
          </>
        )}
      </Await>
    </>
  );
}
