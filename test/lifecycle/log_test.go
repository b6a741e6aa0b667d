package lifecycle

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// startLogging embeds a broker, and returns a function that waits for a line of
// its log that has all the given parts.
func startLogging(t *testing.T) (c *client, waitLogged func(parts ...string)) {
	t.Helper()
	harness.KancilOnly(t, "this test reads the broker's log")
	t.Parallel()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	cfg := kancil.DefaultConfig()
	cfg.DataDir, cfg.AMQPAddrs = t.TempDir(), []string{"127.0.0.1:0"}
	cfg.HTTPAddrs, cfg.MetricsAddrs = nil, nil
	server, err := kancil.Start(cfg, slog.New(slog.NewTextHandler(file, nil)))
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })

	return connect(t, &harness.Broker{Addr: server.Addrs(kancil.AMQP)[0].String()}, "classic"), func(parts ...string) {
		t.Helper()
		harness.Eventually(t, func() error {
			log, err := os.ReadFile(file.Name())
			must(t, err)
			for line := range strings.Lines(string(log)) {
				if containsAll(line, parts) {
					return nil
				}
			}
			return fmt.Errorf("no line has %q in:\n%s", parts, log)
		})
	}
}

func containsAll(line string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(line, part) {
			return false
		}
	}
	return true
}

func TestADeadLetterThatNobodyTakesIsLogged(t *testing.T) {
	t.Parallel()
	for name, deadEnd := range deadEnds {
		t.Run(name, func(t *testing.T) {
			c, waitLogged := startLogging(t)
			dlx := harness.Name("x")
			deadEnd(c, dlx)
			q := c.queue(amqp.Table{"x-dead-letter-exchange": dlx, "x-message-ttl": 0})
			c.publish("", q, "m")
			waitLogged("WARN", q)
		})
	}
}

func TestADueMessageThatIsUnroutableIsLogged(t *testing.T) {
	c, waitLogged := startLogging(t)
	x := c.delayedExchange("direct")
	c.send(x, "key", delayed("m", short))
	waitLogged("WARN", x)
}

func TestAnArgumentWithNoEffectIsLogged(t *testing.T) {
	c, waitLogged := startLogging(t)
	for _, args := range []amqp.Table{
		{"x-queue-mode": "lazy"}, {"x-queue-version": 2}, {"x-queue-master-locator": "client-local"}, {"x-queue-leader-locator": "balanced"},
	} {
		c.queue(args)
		for name := range args {
			waitLogged(name, "no effect")
		}
	}
}
