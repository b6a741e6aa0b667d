package operating

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestTheUsersOfRabbitMQsExportLogIn(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "load_definitions = "+sampleFile(t, "rabbitmq-4"))
	for _, login := range [][3]string{
		{"guest", "guest", "/"}, {"admin", "admin-test-pw", "orders"}, {"orders-app", "orders-test-pw", "orders"},
		{"monitor", "monitor-test-pw", "/"}, {"shovel", "shovel-test-pw", "/"}, {"sensor", "sensor-test-pw", "/"}, {"legacy", "legacy-test-pw", "/"},
	} {
		must(t, logIn(b.Addr, login[0], login[1], login[2]))
	}
	wantRefused(t, b.Addr, "cert-only", "", "orders")
	wantRefused(t, b.Addr, "admin", "wrong", "/")

	c := connect(t, b.Addr)
	c.send("jobs.bulk", "kept")
	c.awaitReady("jobs.bulk", 1)
	b.Terminate()
	b.Restart() // which imports it again
	equal(t, "messages after a second import", connect(t, b.Addr).ready("jobs.bulk"), 1)
}

func TestAnExportOfRabbitMQ3TakesThePlaceOfGuest(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "load_definitions = "+sampleFile(t, "rabbitmq-3"))
	must(t, logIn(b.Addr, "legacy", "legacy-test-pw", "/"))
	must(t, logIn(b.Addr, "plain", "plain-test-pw", "billing"))
	wantRefused(t, b.Addr, "guest", "guest", "/")
	awaitLog(t, b, "have no effect: ha-mode")
}

func TestBadDefinitionsStopStartUpAndLeaveTheFirstUserItsChance(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "definitions.d")
	b := harness.Prepare(t, "load_definitions = "+dir, "cluster_name = named", "definitions.skip_if_unchanged = true")
	contains(t, refusesToStart(t, b), dir)

	must(t, os.Mkdir(dir, 0o700))
	writeFile(t, dir, "queues.json", `{"queues":[{"vhost":"/","name":"jobs"}]}`)
	bad := writeFile(t, dir, "users.json", "{\n\"users\":[")
	contains(t, refusesToStart(t, b), bad+": line 2")
	writeFile(t, dir, "users.json", `{"users":[{"name":"app"}],"vhosts":[{"name":"/"}],"permissions":[{"user":"typo","vhost":"/"}]}`)
	contains(t, refusesToStart(t, b), bad+": permission of user 'typo'")

	must(t, os.Remove(bad))
	b.Restart()
	equal(t, "messages in the imported queue", connect(t, b.Addr).ready("jobs"), 0)
}

func TestUnchangedDefinitionsAreSkippedOnlyIfAsked(t *testing.T) {
	t.Parallel()
	const jobs = `{"queues":[{"vhost":"/","name":"jobs"}]}`
	for skip, wantBack := range map[string]bool{"true": false, "false": true} {
		dir := t.TempDir()
		b := harness.StartProcess(t, "load_definitions = "+writeFile(t, dir, "d.json", jobs), "definitions.skip_if_unchanged = "+skip)
		existsAfterRestart := func() bool {
			b.Terminate()
			b.Restart()
			_, err := connect(t, b.Addr).QueueInspect("jobs") //nolint:staticcheck // its successor takes five more arguments
			return err == nil
		}
		_, err := connect(t, b.Addr).QueueDelete("jobs", false, false, false)
		must(t, err)
		equal(t, "the deleted queue is back", existsAfterRestart(), wantBack)
		writeFile(t, dir, "d.json", jobs+"\n")
		equal(t, "it is back once the file has changed", existsAfterRestart(), true)
	}
}

func TestTheFirstUserComesFromTheFileOrTheEnvironmentOnce(t *testing.T) {
	config := []string{"default_user = filed", "default_pass = filed-pw", "default_vhost = shop"}
	b := harness.StartProcess(t, config...)
	must(t, logIn(b.Addr, "filed", "filed-pw", "shop"))
	wantRefused(t, b.Addr, "guest", "guest", "shop")
	wantRefused(t, b.Addr, "filed", "filed-pw", "/")

	for name, value := range map[string]string{"USER": "given", "PASS": "given-pw", "VHOST": "/given"} {
		t.Setenv("RABBITMQ_DEFAULT_"+name, value)
	}
	b.Terminate()
	b.Restart()
	must(t, logIn(b.Addr, "filed", "filed-pw", "shop"))
	wantRefused(t, b.Addr, "given", "given-pw", "/given")

	fresh := harness.StartProcess(t, config...)
	must(t, logIn(fresh.Addr, "given", "given-pw", "/given"))
	wantRefused(t, fresh.Addr, "filed", "filed-pw", "shop")
}

func TestTheDataDirectoryIsPrivateAndHoldsNoPlainPassword(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, loading(t, `{"users":[{"name":"guest","password":"guest"},{"name":"app","password":"plain-test-pw"}],
		"vhosts":[{"name":"/"}],"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}]}`))
	c := connect(t, b.Addr)
	c.declare("q", nil)
	c.send("q", "small", strings.Repeat("large", 1<<20))
	c.awaitReady("q", 2)
	b.Terminate()
	must(t, filepath.Walk(b.DataDir, func(path string, info os.FileInfo, err error) error {
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "plain-test-pw") {
			t.Errorf("%s holds a password", path)
		}
		return nil
	}))
}
