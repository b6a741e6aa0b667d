//go:build clients

package console

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestAPolicyIsEditedAndShowsAsASource(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.openShop()
		b.visit("queues/%2F/orders?tab=settings")
		b.sees("100,000 argument over 500,000 from policy retries", "drop-head default")
		b.pressIn("First wait", "retries")
		b.pressIn("retries", "Edit")
		const schedule = "dialog .schedule li"
		b.lists(schedule, "1 min", "2 min", "4 min", "8 min", "16 min")
		b.fill("First wait", "10", "Unit of First wait", "s", "Multiplier", "3", "Longest wait", "100", "Most retries", "4")
		b.lists(schedule, "10 s", "30 s", "1 min 30 s", "1 min 40 s")
		b.fill("Multiplier", "0.5")
		b.press("Save")
		b.sees("is not a valid value")
		b.submit("Save", "Multiplier", "3", "Most messages", "50", "Dead-letter exchange", "amq.default")
		s.has("policies/%2F/retries", `"ha-mode":"all"`, `"delayed-retry-min":10000`, `"delayed-retry-max":100000`, `"dead-letter-exchange":""`)
		b.visit("queues/%2F/orders?tab=settings")
		b.sees("50 policy retries over 100,000 from argument", "After 4 retries and 3 min 50 s of waiting it is dead-lettered.")

		b.visit("policies")
		b.press("New policy")
		b.fill("Name", "retries", "Vhost", "/", "Pattern", "^x", "Most messages", "1")
		b.press("Save")
		b.sees("That name is taken.")
		b.submit("Save", "Name", awkward)
		b.pressIn(markup, "Delete")
		b.submit("Delete")
		b.lists("tbody td:first-child", "retries")
	})
}

func TestAMonitorSeesAllAndIsOfferedNoAdministration(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.openShop()
		b.press("Log out")
		b.logIn("watcher", "watching")
		b.sees("Queue invoices is growing", "Free disk")
		b.lists(".menu nav div:last-child a", "Cluster", "Vhosts")
		for _, view := range []string{"policies", "vhosts", "cluster", "links"} {
			b.visit(view)
			b.lists("main button")
		}
		b.visit("users")
		b.sees("Your user's tags do not allow this page.")
		b.visit("connections")
		b.sees("checkout", "packing")
		b.visit("queues/%2F/invoices?tab=messages")
		b.sees("You may not see this: read access to queue 'invoices'")
		b.press("Purge")
		b.press("Purge")
		b.sees("refused for user 'watcher'")
		s.has("queues/%2F/invoices", `"messages_ready":3`)
	})
}

func TestAUserIsMadeAndGivenAccess(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		b.visit("users")
		b.press("New user")
		b.submit("Save", "Name", awkward, "Password", "pässword", "Password again", "pässword")
		b.press("Set permission")
		b.submit("Save", "Vhost", "/", "Configure", "")
		b.press("Set limits")
		b.submit("Save", "Most channels", "7")
		b.press("Edit")
		b.submit("Save", "management: uses this console, in their own vhosts", "")
		s.has(path("permissions", "/", awkward), `"configure":"","write":".*"`)
		s.has(path("users", awkward), `"max-channels":7`, `"tags":["management"]`)
		b.press("Log out")
		b.logIn(awkward, "pässword")
	})
}

func TestAConnectionIsClosedWithAReason(t *testing.T) {
	everywhere(t, func(t *testing.T, s site, b *browser) {
		closed := s.connect(markup).NotifyClose(make(chan *amqp.Error, 1))
		s.connect("bystander")
		b.visit("connections")
		b.fill("Search by name or address", "onerror")
		b.lists("tbody small", markup)
		b.press(evaluate[string](b, `document.querySelector("tbody a").textContent`))
		b.press("Close")
		b.submit("Close the connection", "Reason", "größer 維護")
		expect.Refusal(t, expect.Receive(t, closed), amqp.ConnectionForced, "größer 維護")
	})
}

func TestLinksAreMadeWatchedAndDeleted(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.declareQueues(0, 2)
		s.connect("publisher").publish("", "q.0", "one", "two")
		b.visit("links")
		b.fill("Refresh", "2 s")
		b.press("New shovel")
		b.submit("Save", "Name", awkward, "Vhost", "/", "Source URI", s.URI(), "Source queue", "q.0", "Destination URI", "amqp://", "Destination queue", "q.1")
		s.has("queues/%2F/q.1", `"messages_ready":2`)
		b.sees("running", "src-uri: amqp://guest:…@")
		b.pressIn(markup, "Restart")
		b.sees("Restarted the link.")
		b.pressIn(markup, "Delete")
		b.submit("Delete")
		b.sees("There are no shovels.", "There are no running shovels.")

		b.press("Federation")
		b.press("New upstream")
		b.submit("Save", "Name", "far", "Vhost", "/", "URI", strings.Replace(s.URI(), ":guest", ":wrong", 1))
		s.do("PUT policies/%2F/federated", `{"pattern":"^amq.topic$","definition":{"federation-upstream":"far"}}`)
		s.has("federation-links", `"status":"error"`)
		b.visit("attention")
		b.press("The link to upstream far is not running")
		b.pressIn("amq.topic", "Restart")
		b.sees("Restarted the link.")
	})
}

func TestAListsSearchOrderAndPageAreInItsURL(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site, b *browser) {
		s.declareQueues(0, 120)
		s.connect("publisher").publish("", "q.107", "one")
		b.visit("queues")
		b.press("Next")
		b.sees("51–100 of 120")
		b.press("Ready")
		b.lists("tbody tr:first-child a", "q.107")
		b.fill("Regex", "", "Search by name", `\.10[67]$`)
		b.lists("tbody a", "q.107", "q.106")
		run(b, chromedp.Reload())
		b.lists("tbody a", "q.107", "q.106")
		b.fill("Search by name", "(")
		b.sees("missing closing )")
		b.visit("queues?page=9")
		b.sees("1–50 of 120")

		b.visit("queues/%2F/gone")
		b.sees("There is no such queue.")
		b.visit("queues/%2F/..")
		b.sees("A browser cannot put the names")
	})
}

func TestDefinitionsAreExportedAndImported(t *testing.T) {
	everywhere(t, func(t *testing.T, s site, b *browser) {
		folder := t.TempDir()
		run(b, command(cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}))
		s.declareQueues(0, 1)
		b.visit("definitions?vhost=%2F")
		b.press("Download")
		var files []string
		harness.Eventually(t, func() error {
			if files, _ = filepath.Glob(filepath.Join(folder, "*.json")); len(files) == 0 {
				return os.ErrNotExist
			}
			return nil
		})
		s.do("DELETE queues/%2F/q.0", "")
		b.press("Import a file")
		b.submit("Import", "File", files[0])
		s.has("queues/%2F/q.0", `"durable":true`)
	})
}

func TestAMonitorWithNoVHostIsNotToldThatAllIsWell(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.do("PUT users/watcher", `{"password":"watching","tags":"monitoring"}`)
	b := open(t, s.url())
	b.logIn("watcher", "watching")
	b.sees("No queue was examined")
	s.do("PUT permissions/%2F/watcher", `{"configure":"","write":"","read":""}`)
	b.visit("attention")
	b.sees("Nothing needs attention in the vhosts that you may use.")
}

func TestAFailureShowsAfterItsDialogIsClosed(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.declareQueues(0, 1)
	b := s.console()
	b.visit("queues/%2F/q.0")
	evaluate[bool](b, `{
		const send = fetch, released = new Promise(resolve => window.release = resolve);
		window.fetch = request => request.method === "GET" ? send(request) : released.then(() => Promise.reject(new TypeError()));
	} true`)
	b.press("Purge")
	b.press("Purge")
	b.sees("Working…")
	b.submit("Cancel")
	evaluate[bool](b, "release(), true")
	b.sees("Purge failed: The broker does not answer.")
}
