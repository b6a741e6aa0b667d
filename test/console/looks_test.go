//go:build clients

package console

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/kancilmq/kancil/test/internal/expect"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of each page in each look")

// pages has every page, and the dialogs with the most in them.
var pages = []struct{ name, view, press string }{
	{"overview", "", ""},
	{"attention", "attention", ""},
	{"topology", "topology?from=shop&key=order.paid", ""},
	{"queues", "queues", ""},
	{"new-queue", "queues", "New queue"},
	{"queue", "queues/%2F/payments", ""},
	{"publish", "queues/%2F/payments", "Publish"},
	{"queue-messages", "queues/%2F/payments.dead?tab=messages", ""},
	{"purge", "queues/%2F/payments.dead?tab=messages", "Purge"},
	{"queue-consumers", "queues/%2F/orders?tab=consumers", ""},
	{"queue-bindings", "queues/%2F/orders?tab=bindings", ""},
	{"queue-settings", "queues/%2F/orders?tab=settings", ""},
	{"streams", "streams", ""},
	{"stream-groups", "queues/%2F/events?tab=groups", ""},
	{"stream-messages", "queues/%2F/events?tab=messages", ""},
	{"exchanges", "exchanges", ""},
	{"exchange", "exchanges/%2F/shop", ""},
	{"policies", "policies", ""},
	{"edit-policy", "policies", "Edit"},
	{"links", "links", ""},
	{"federation", "links?tab=federation", ""},
	{"connections", "connections", ""},
	{"connection", "connections", firstItem},
	{"channels", "channels", ""},
	{"channel", "channels", firstItem},
	{"consumers", "consumers", ""},
	{"cluster", "cluster", ""},
	{"vhosts", "vhosts", ""},
	{"vhost", "vhosts/%2F", ""},
	{"users", "users", ""},
	{"user", "users/watcher", ""},
	{"definitions", "definitions", ""},
	{"login", "", "Log out"},
}

// firstItem stands for the first link in a list.
const firstItem = "(the first)"

// Contrast is all that differs between the themes.
var looks = []struct {
	name, theme   string
	width, height int64
	axeOptions    string
}{
	{"light", "light", 1280, 900, `{}`},
	{"dark", "dark", 1280, 900, `{runOnly: ["color-contrast", "link-in-text-block"]}`},
	{"phone", "light", 390, 844, `{runOnly: ["target-size", "scrollable-region-focusable"]}`},
}

func TestEveryPageIsAccessibleAndFitsAPhone(t *testing.T) {
	t.Parallel()
	axe, err := os.ReadFile("../../console/node_modules/axe-core/axe.min.js")
	if err != nil {
		t.Fatalf("%v: run npm ci in console/", err)
	}
	s := deployments[len(deployments)-1].start(t)
	s.openShop()
	s.do("PUT "+path("queues", "/", awkward), `{"durable":true}`)
	s.do("PUT parameters/shovel/%2F/archive", `{"value":{"src-uri":"amqp://","src-queue":"unsorted","dest-uri":"amqp://","dest-queue":"events"}}`)
	b := s.console()
	evaluate[bool](b, string(axe)+";true")
	for _, page := range pages {
		b.visit(page.view)
		switch page.press {
		case "":
		case firstItem:
			b.visit(evaluate[string](b, `document.querySelector("tbody a").hash.slice(2)`))
		case "Log out":
			b.press(page.press)
			b.lists("h1", "Log in to Kancil")
		default:
			b.press(page.press)
			b.lists("dialog[open] footer button:first-child", "Cancel")
		}
		for i := range looks {
			b.inspect(page.name, (i+1)%len(looks)) // ends with the first, in which the menu shows
		}
		if evaluate[bool](b, `!!document.querySelector("dialog")`) {
			b.submit("Cancel")
		}
	}
}

func (b *browser) inspect(page string, which int) {
	look := looks[which]
	name := page + "-" + look.name
	run(b, chromedp.EmulateViewport(look.width, look.height))
	run(b, command(emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.theme}},
	}))
	evaluate[bool](b, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
	for _, violation := range evaluate[[]string](b, fmt.Sprintf(`axe.run({...%s, preload: false, resultTypes: ["violations"]}).then(r =>
		r.violations.flatMap(v => v.nodes.map(n => v.help + ": " + n.html.slice(0, 200))))`, look.axeOptions)) {
		b.t.Errorf("%s: %s", name, violation)
	}
	if width := evaluate[int64](b, "document.documentElement.scrollWidth"); width > look.width {
		b.t.Errorf("%s: the page is %d pixels wide, on a screen of %d", name, width, look.width)
	}
	if *screenshots != "" {
		expect.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o600))
	}
}
