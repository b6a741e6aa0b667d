import { api, identity, post } from "../api/client";
import type { Identity } from "../api/types";
import { useSubmit } from "../ui/action";
import { Field } from "../ui/fields";
import { Heading, Problem } from "../ui/page";

const explanations: Record<string, string> = {
  "Login failed": "The user name or the password is wrong.",
  "Not management user": "This user needs one of the tags management, policymaker, monitoring and administrator.",
  "User can only log in via localhost": "This user can log in only on the broker's own machine, and not through a proxy.",
};

export function Login() {
  const { busy, error, onSubmit } = useSubmit(async (entries) => {
    identity.set(
      await post<Identity>(api(["session"]), { username: entries.text("username"), password: entries.text("password") }),
    );
  });
  return (
    <main class="alone">
      <form class="card stack" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" width={40} height={40} />
        <Heading title="Log in to Kancil" />
        <Field label="User name">
          {(ids) => <input {...ids} name="username" required autocomplete="username" autocapitalize="off" />}
        </Field>
        <Field label="Password">
          {(ids) => <input {...ids} name="password" required type="password" autocomplete="current-password" />}
        </Field>
        {error && <Problem>{explanations[error] ?? error}</Problem>}
        <button type="submit" class="primary" aria-disabled={busy}>
          {busy ? "Logging in…" : "Log in"}
        </button>
      </form>
    </main>
  );
}
