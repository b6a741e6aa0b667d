package operating

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestEveryLineOfAJSONLogIsAnObject(t *testing.T) {
	t.Parallel()
	b := harness.Prepare(t, "tcp_listen_options.backlog = 128", "load_definitions = "+sampleFile(t, "rabbitmq-3"))
	b.SetFlag("--log-format", "json")
	b.Restart()
	wantRefused(t, b.Addr, "two\nlines", "wrong", "/")
	b.Terminate()
	for line := range strings.Lines(b.Log()) {
		var entry struct {
			Time       time.Time
			Level, Msg string
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.IsZero() || entry.Level == "" || entry.Msg == "" {
			t.Errorf("the line %q: %v", line, err)
		}
	}
	contains(t, b.Log(), "tcp_listen_options.backlog", "ha-mode", `two\nlines`)
}

func TestNoSecretReachesTheLog(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "log.console.level = debug", "default_pass = default-test-pw", "prometheus.authentication.enabled = true",
		"load_definitions = "+sampleFile(t, "rabbitmq-4"), "management.load_definitions = "+sampleFile(t, "rabbitmq-3"))
	must(t, logIn(b.Addr, "plain", "plain-test-pw", "billing"))
	wantRefused(t, b.Addr, "admin", "wrong-test-pw", "/")
	wantRefused(t, b.Addr, "sensor", "sensor-test-pw", "orders")
	for _, request := range []struct {
		method, url, body string
		status            int
	}{
		{http.MethodGet, "admin:wrong-test-pw@" + b.MetricsAddr + "/metrics", "", 401},
		{http.MethodGet, "admin:wrong-test-pw@" + b.HTTPAddr + "/api/whoami", "", 401},
		{http.MethodPut, "admin:admin-test-pw@" + b.HTTPAddr + "/api/users/new", `{"password":"new-test-pw","tags":""}`, 201},
		{http.MethodPost, "admin:admin-test-pw@" + b.HTTPAddr + "/api/definitions", `{"users":[{"name":"bad","password_hash":"bad-test-pw"}]}`, 400},
	} {
		status, _ := fetch(t, nil, request.method, "http://"+request.url, request.body)
		equal(t, request.url, status, request.status)
	}
	harness.Eventually(t, func() error {
		if !strings.Contains(b.Log(), "shovel=audit-copy") { // whose address has a password
			return errors.New("the shovel's failure is not in the log")
		}
		return nil
	})
	b.Terminate()
	for _, secret := range []string{"-test-pw", "uy29tkn2jrjCWb6B", "$2a$"} {
		if strings.Contains(b.Log(), secret) {
			t.Errorf("the log has %q:\n%s", secret, b.Log())
		}
	}
}
