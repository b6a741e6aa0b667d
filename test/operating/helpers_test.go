// Package operating checks from outside what an operator relies on: provisioning,
// TLS, logs, alarms and metrics.
package operating

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var must = expect.Must

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	expect.Equal(t, what, got, want)
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// sampleFile returns the path of one of the exports that the parser is tested with.
func sampleFile(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.Abs("../../internal/definitions/testdata/" + name + ".json")
	must(t, err)
	return path
}

// loading returns the setting that imports some definitions at start.
func loading(t testing.TB, definitions string) string {
	return "load_definitions = " + writeFile(t, t.TempDir(), "definitions.json", definitions)
}

// refusesToStart returns what the broker printed.
func refusesToStart(t testing.TB, b *harness.Broker) string {
	t.Helper()
	output, code := b.RunTwin()
	equal(t, "exit code after "+output, code, 1)
	return output
}

func awaitLog(t testing.TB, b *harness.Broker, part string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if log := b.Log(); !strings.Contains(log, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, log)
		}
		return nil
	})
}

func logIn(addr, user, password, vhost string) error {
	conn, err := amqp.DialConfig("amqp://"+addr, amqp.Config{Vhost: vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}})
	if err != nil {
		return err
	}
	return conn.Close()
}

func wantRefused(t testing.TB, addr, user, password, vhost string) {
	t.Helper()
	if err := logIn(addr, user, password, vhost); err == nil || !regexp.MustCompile(`\((403|530)\)`).MatchString(err.Error()) {
		t.Fatalf("logging in as %s gave %v, want a refusal", user, err)
	}
}

// A client is guest with one channel.
type client struct {
	*amqp.Channel
	t    testing.TB
	conn *amqp.Connection
}

func connect(t testing.TB, addr string) *client {
	t.Helper()
	conn, err := amqp.Dial("amqp://guest:guest@" + addr)
	must(t, err)
	return clientOf(t, conn)
}

func clientOf(t testing.TB, conn *amqp.Connection) *client {
	t.Helper()
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(harness.Patience)) }) // the broker may have gone
	ch, err := conn.Channel()
	must(t, err)
	return &client{ch, t, conn}
}

func (c *client) declare(queue string, arguments amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
	must(c.t, err)
}

func (c *client) send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		must(c.t, c.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}))
	}
}

func (c *client) ready(queue string) int {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(c.t, err)
	return q.Messages
}

func (c *client) awaitReady(queue string, count int) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if ready := c.ready(queue); ready != count {
			return fmt.Errorf("queue %s has %d messages ready, want %d", queue, ready, count)
		}
		return nil
	})
}

// wantQueued waits for a queue to hold just these bodies, and takes them.
func (c *client) wantQueued(queue string, bodies ...string) {
	c.t.Helper()
	c.awaitReady(queue, len(bodies))
	var got []string
	for range bodies {
		d, _, err := c.Get(queue, true)
		must(c.t, err)
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, bodies) {
		c.t.Fatalf("queue %s held %.20q, want %.20q", queue, got, bodies)
	}
}

func receive[T any](t testing.TB, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(harness.Patience):
		t.Fatalf("no %s came in %v", what, harness.Patience)
		panic("unreachable")
	}
}

// fetch makes a request, with the login that is in its URL. The TLS may be nil.
func fetch(t testing.TB, secured *tls.Config, method, url, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{TLSClientConfig: secured, DisableKeepAlives: true}).RoundTrip(withLogin(request))
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(data)
}

func withLogin(request *http.Request) *http.Request {
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request
}
