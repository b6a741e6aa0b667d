import { render } from "preact";
import { useEffect } from "preact/hooks";
import { api, identity } from "./api/client";
import { usePoll } from "./api/poll";
import type { Identity } from "./api/types";
import { theme } from "./lib/preferences";
import { useStore } from "./lib/store";
import { Login } from "./pages/login";
import { Shell } from "./shell";
import { Await } from "./ui/page";

function Console() {
  const user = useStore(identity);
  // Tags can change under a session.
  const asked = usePoll<Identity>(user === null ? undefined : api(["whoami"]), { everyMillis: 60_000 });
  useEffect(() => {
    if (asked.error?.status === 401) identity.set(null);
    else if (asked.data) identity.set(asked.data);
  }, [asked.data, asked.error]);

  if (user === null) return <Login />;
  if (user) return <Shell user={user} />;
  return (
    <main class="alone">
      <Await loaded={asked}>{() => null}</Await>
    </main>
  );
}

function applyTheme(): void {
  document.documentElement.dataset.theme = theme.value;
}

applyTheme();
theme.subscribe(applyTheme);
const root = document.getElementById("console");
if (root) render(<Console />, root);
