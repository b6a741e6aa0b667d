// Package management checks the management API from outside, through HTTP and
// real AMQP clients. Whatever a test does not mark with harness.KancilOnly or
// harness.StartProcess also holds for RabbitMQ 4.2:
//
//	KANCIL_TEST_URI=amqp://127.0.0.1:PORT KANCIL_TEST_HTTP_URL=http://127.0.0.1:PORT go test ./test/management
package management

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	testPassword = "test-password"
	// testHash is its salted SHA-256. Many tests making bcrypt hashes at once would be turned away.
	testHash   = "c2FsdC1FgLC9r3LELrUSoKW8QwPdlYNJJhDAn0drcwxUTv9h"
	everything = `{"configure":".*","write":".*","read":".*"}`
)

// A site is the API as one user sees it. In its requests, bodies and expected
// answers, $v is the test's own vhost and $u is a name for the test's own user.
type site struct {
	t              testing.TB
	broker         *harness.Broker
	vhost, ownUser string
	user, password string // no login if user is empty
	header         http.Header
	prefix         string            // of the paths
	transport      http.RoundTripper // nil for TCP
}

// start makes the test parallel, and gives it a vhost in which guest may do everything.
func start(t *testing.T) site {
	t.Helper()
	if !harness.Clustered() { // where all would queue for one node's checks of passwords
		t.Parallel()
	}
	return siteOf(t, harness.Start(t))
}

// startProcess is start for a test that configures or stops the broker.
func startProcess(t *testing.T, config ...string) site {
	t.Helper()
	t.Parallel()
	return siteOf(t, harness.StartProcess(t, config...))
}

// startKancil is start for a test of something that RabbitMQ lacks or does differently.
func startKancil(t *testing.T, difference string) site {
	t.Helper()
	harness.KancilOnly(t, difference)
	return start(t)
}

func siteOf(t testing.TB, b *harness.Broker) site {
	t.Helper()
	s := site{t: t, broker: b, vhost: harness.Name("v"), ownUser: harness.Name("u"), user: "guest", password: "guest"}
	s.want(201, "PUT /vhosts/$v")
	return s
}

func (s site) url() string {
	if harness.External() {
		return os.Getenv("KANCIL_TEST_HTTP_URL")
	}
	return "http://" + s.broker.HTTPAddr
}

func (s site) as(user, password string) site {
	s.user, s.password = user, password
	return s
}

func (s site) withHeader(name, value string) site {
	s.header = maps.Clone(s.header)
	if s.header == nil {
		s.header = http.Header{}
	}
	s.header.Set(name, value)
	return s
}

// addUser makes the user $u, with some tags and every permission in $v.
func (s site) addUser(tags string) site {
	s.t.Helper()
	s.want(201, "PUT /users/$u", `{"password_hash":"`+testHash+`","tags":"`+tags+`"}`)
	s.want(201, "PUT /permissions/$v/$u", everything)
	return s.as(s.ownUser, testPassword)
}

func (s site) expand(text string) string {
	return strings.NewReplacer("$v", s.vhost, "$u", s.ownUser).Replace(text)
}

// escape makes a name one segment of a path.
func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), "$", "%24") }

type response struct {
	site    site
	request string
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /queues/$v".
func (s site) do(request string, body ...string) response {
	s.t.Helper()
	method, path, _ := strings.Cut(s.expand(request), " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url()+s.prefix+"/api"+path, strings.NewReader(s.expand(strings.Join(body, ""))))
	must(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	maps.Copy(r.Header, s.header)
	if host := s.header.Get("Host"); host != "" {
		r.Host = host
	}
	if s.user != "" {
		r.SetBasicAuth(s.user, s.password)
	}
	answer, err := (&http.Client{Timeout: harness.Patience, Transport: s.transport}).Do(r)
	must(s.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	must(s.t, err)
	return response{s, method + " " + path, answer.StatusCode, answer.Header, string(data)}
}

func (s site) want(status int, request string, body ...string) response {
	s.t.Helper()
	r := s.do(request, body...)
	if r.status != status {
		s.t.Fatalf("%s %.200s as %q: got %d %.500s, want %d", r.request, body, s.user, r.status, r.body, status)
	}
	return r
}

// holds checks that the body has all that want has. Objects may have more keys.
func (r response) holds(want string) {
	r.site.t.Helper()
	must(r.site.t, r.compare(want))
}

// says checks for a part of a failure's reason.
func (r response) says(text string) {
	r.site.t.Helper()
	if got := decode[struct{ Reason string }](r).Reason; !strings.Contains(got, r.site.expand(text)) {
		r.site.t.Fatalf("%s: the reason is %q, want it to hold %q", r.request, got, text)
	}
}

func (r response) compare(want string) error {
	var gotValue, wantValue any
	must(r.site.t, json.Unmarshal([]byte(r.site.expand(want)), &wantValue))
	if json.Unmarshal([]byte(r.body), &gotValue) != nil || !contains(gotValue, wantValue) {
		return fmt.Errorf("%s:\n got %d %.3000s\nwant %s", r.request, r.status, r.body, r.site.expand(want))
	}
	return nil
}

// contains takes a null in want to match an absent key too.
func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, value := range want {
			ok = ok && contains(object[key], value)
		}
		return ok
	case []any:
		array, ok := got.([]any)
		return ok && slices.EqualFunc(array, want, contains)
	}
	return got == want
}

// shows checks a GET. Kancil's answer must be right at once; RabbitMQ's statistics lag.
func (s site) shows(path, want string) {
	s.t.Helper()
	if harness.External() {
		s.comesToShow(path, want)
	} else {
		s.want(200, "GET "+path).holds(want)
	}
}

// comesToShow is shows for the result of something that has no reply to wait for.
func (s site) comesToShow(path, want string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error { return s.do("GET " + path).compare(want) })
}

func decode[T any](r response) (value T) {
	r.site.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.site.t.Fatalf("%s: %v in %.500s", r.request, err, r.body)
	}
	return value
}

// publish sends messages over HTTP, each of which must reach a queue.
func (s site) publish(exchange, key string, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.want(200, "POST /exchanges/$v/"+exchange+"/publish", message(key, body)).holds(`{"routed":true}`)
	}
}

func message(key, body string) string {
	return fmt.Sprintf(`{"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{}}`, key, body)
}

func take(count int, ackmode string) string {
	return fmt.Sprintf(`{"count":%d,"ackmode":%q,"encoding":"auto"}`, count, ackmode)
}

// wantDrained empties a queue and checks what was in it.
func (s site) wantDrained(queue string, want ...string) {
	s.t.Helper()
	var got []string
	for _, m := range decode[[]struct{ Payload string }](s.want(200, "POST /queues/$v/"+queue+"/get", take(100, "ack_requeue_false"))) {
		got = append(got, m.Payload)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("queue %s held %q, want %q", queue, got, want)
	}
}

var must = expect.Must

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	expect.Equal(t, what, got, want)
}
