//go:build clients

package console

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestANodeIsDrainedLostAndForgottenInOneSession(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.do("PUT users/ada", `{"password":"secret","tags":"administrator"}`)
	first := site{t: t, Broker: s.others[0]}
	f := newFront(t)
	f.passTo(first)
	b := open(t, f.url+"/#/cluster")
	b.logIn("ada", "secret")
	b.fill("Refresh", "2 s")
	const states = `[aria-label="Table of nodes"] .badge`
	b.lists(states, "running", "running", "running")
	b.sees("catalog", "shard-1", ": leader", ": follower")

	b.pressIn("n2", "Drain")
	b.submit("Drain")
	b.lists(states, "running", "drained", "running")
	b.pressIn("n2", "Revive")
	b.lists(states, "running", "running", "running")

	first.Kill()
	f.passTo(s)
	s.has("nodes", `"running":false`)
	run(b, chromedp.Reload())
	b.press("Overview")
	b.press("Node n1 is down")
	b.lists(states, "down", "running", "running")
	b.sees("n1: offline")
	b.pressIn("n1", "Forget")
	b.submit("Forget")
	b.lists(states, "running", "running")
}
