package management

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestTheConsolesFilesAreGuardedAndRevalidated(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	get := func(path, etag string) *http.Response {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url()+path, nil)
		must(t, err)
		r.Header.Set("If-None-Match", etag)
		answer, err := http.DefaultClient.Do(r)
		must(t, err)
		must(t, answer.Body.Close())
		return answer
	}
	for _, path := range []string{"/", "/console.js", "/console.css", "/icon.svg", "/licenses.txt"} {
		answer := get(path, "")
		policy := answer.Header.Get("Content-Security-Policy")
		equal(t, path+" is served compressed", answer.StatusCode == 200 && answer.Uncompressed, true)
		equal(t, path+" has a strict policy", strings.HasPrefix(policy, "default-src 'none';") && !strings.Contains(policy, "unsafe"), true)
		equal(t, path+" asked for again", get(path, answer.Header.Get("ETag")).StatusCode, http.StatusNotModified)
	}
	equal(t, "another path", get("/dist/index.html", "").StatusCode, http.StatusNotFound)
}

func TestASessionsCookieCountsOnlyBesideItsHeader(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.addUser("management")
	const login = `{"username":"$u","password":"` + testPassword + `"}`
	page := s.as("", "").withHeader("X-Kancil-Session", "1")
	s.as("", "").want(400, "POST /session", login).says("X-Kancil-Session")
	page.withHeader("Sec-Fetch-Site", "cross-site").want(403, "POST /session", login)
	page.want(401, "POST /session", `{"username":"$u","password":"wrong"}`)
	page.want(413, "POST /session", strings.Repeat(" ", 10_000))
	equal(t, "the challenge", page.want(401, "GET /whoami").header.Get("WWW-Authenticate"), "")

	cookie, err := http.ParseSetCookie(page.withHeader("Origin", "https://"+s.broker.HTTPAddr).want(200, "POST /session", login).header.Get("Set-Cookie"))
	must(t, err)
	equal(t, "HttpOnly, SameSite=Strict and Secure", cookie.HttpOnly && cookie.SameSite == http.SameSiteStrictMode && cookie.Secure, true)
	pair := cookie.Name + "=" + cookie.Value
	s.as("", "").withHeader("Cookie", pair).want(401, "GET /whoami")
	page = page.withHeader("Cookie", pair)
	page.shows("/whoami", `{"name":"$u"}`)
	page.want(401, "GET /users")
	page.withHeader("Sec-Fetch-Site", "same-site").want(403, "PUT /queues/$v/q")
	s.want(204, "DELETE /users/$u")
	page.want(401, "GET /whoami").holds(`{"error":"no_session"}`)
}

func TestGuestsSessionStaysLocal(t *testing.T) {
	page := startKancil(t, ownEndpoint).as("", "").withHeader("X-Kancil-Session", "1")
	pair, _, _ := strings.Cut(page.want(200, "POST /session", `{"username":"guest","password":"guest"}`).header.Get("Set-Cookie"), ";")
	page = page.withHeader("Cookie", pair)
	page.want(200, "GET /whoami")
	page.withHeader("X-Forwarded-For", "192.0.2.1").want(401, "GET /whoami").says("localhost")
}

func (s site) declare(queue, arguments string) {
	s.t.Helper()
	s.want(201, "PUT /queues/$v/"+queue, `{"durable":true,"arguments":`+arguments+`}`)
}

func TestFindingsTellDeadLettersFromRetriesAndBacklogs(t *testing.T) {
	admin := startKancil(t, ownEndpoint)
	s := admin.addUser("policymaker") // who sees no other test's vhost
	s.declare("work", `{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"wait"}`)
	s.declare("wait", `{"x-message-ttl":3600000,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"work"}`)
	for _, queue := range []string{"dead", "governed", "held", "served"} {
		s.declare(queue, `{}`)
	}
	s.want(201, "PUT /policies/$v/p", `{"pattern":"^governed$","definition":{"dead-letter-exchange":"amq.fanout"}}`)
	s.want(201, "POST /bindings/$v/e/amq.fanout/q/dead")
	s.want(204, "PUT /queues/$v/held/pause")
	s.shows("/attention", `[]`)

	deliveries := s.connect().consume("served")
	for _, queue := range []string{"work", "wait", "dead", "dead", "held", "served"} {
		s.publish("amq.default", queue, "m")
	}
	receive(t, deliveries)
	s.shows("/attention", `[
		{"kind":"no_consumer","severity":"critical","vhost":"$v","name":"work","messages":1,"growth":1},
		{"kind":"dead_letters","severity":"warning","name":"dead","messages":2},
		{"kind":"paused","name":"held"}]`)

	admin.want(204, "PUT /users/$u", `{"password":"`+testPassword+`","tags":"monitoring"}`)
	admin.want(204, "DELETE /permissions/$v/$u")
	s.shows("/attention", `[]`)
}

func TestDeadLettersWithNowhereToGoAreAFinding(t *testing.T) {
	s := startKancil(t, ownEndpoint).addUser("management")
	s.declare("q", `{"x-message-ttl":0,"x-dead-letter-exchange":"gone","x-dead-letter-strategy":"at-least-once"}`)
	s.publish("amq.default", "q", "m")
	s.comesToShow("/attention", `[{"kind":"letters_kept","name":"q","messages":1}]`)
}

func TestFindingsNameAnAlarmAndThePublisherThatItBlocks(t *testing.T) {
	s := startProcess(t, "disk_free_limit.absolute = 1000000GB")
	connection, err := s.dial()
	must(t, err)
	t.Cleanup(s.broker.Terminate) // first, since a blocked connection cannot close
	channel, err := connection.Channel()
	must(t, err)
	s.comesToShow("/attention", `[{"kind":"disk_alarm","severity":"critical"}]`)
	must(t, channel.Publish("amq.topic", "k", false, false, amqp.Publishing{}))
	s.comesToShow("/attention?sort=kind", fmt.Sprintf(`[{"kind":"blocked","name":"%s -> %s"},{"kind":"disk_alarm"}]`, connection.LocalAddr(), s.broker.Addr))
}

func TestEachSettingNamesItsSourceAndWhatItBeat(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.declare("q", `{"x-queue-type":"quorum","x-max-length":10,"x-overflow":"reject-publish","x-dead-letter-exchange":"a"}`)
	s.want(201, "PUT /policies/$v/p", `{"pattern":"","definition":{"max-length":5,"overflow":"drop-head","cache-ttl":1}}`)
	s.want(201, "PUT /operator-policies/$v/o", `{"pattern":"","definition":{"max-length":7,"dead-letter-exchange":"b"}}`)
	s.shows("/queues/$v/q/settings", `[
		{"name":"x-max-length","value":5,"source":"policy","policy":"p","overridden":[{"value":7,"policy":"o"},{"value":10,"source":"argument"}]},
		{"name":"x-dead-letter-exchange","value":"b","source":"operator_policy","overridden":[{"value":"a"}]},
		{"name":"x-queue-type","overridden":null},
		{"name":"x-overflow","value":"reject-publish","source":"argument","idle":null},
		{"name":"x-cache-ttl","idle":true},
		{"name":"x-message-ttl","value":null,"source":"default"},
		{"name":"x-expires"}, {"name":"x-max-length-bytes"}, {"name":"x-delayed-retry-min"},
		{"name":"x-delivery-limit","value":20,"source":"default"}]`)
}

func TestATopologyIsBoundedAndCanBeFocused(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.declare("a", `{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"b"}`)
	s.declare("b", `{"x-dead-letter-exchange":"gone"}`)
	s.want(201, "POST /bindings/$v/e/amq.topic/q/a", `{"routing_key":"k"}`)
	s.shows("/topology/$v", `{"truncated":false,"vertices":[{"name":"amq.topic","type":"topic"},{"name":"a"},{"name":"b"},{"name":"gone","type":""}],
		"edges":[{"kind":"binding","routing_key":"k"},{"kind":"dead_letter","to":{"kind":"queue","name":"b"}},{"to":{"kind":"exchange"}}]}`)

	for range 70 {
		queue := harness.Name("q")
		s.want(201, "PUT /queues/$v/"+queue)
		s.want(201, "POST /bindings/$v/e/amq.topic/q/"+queue)
	}
	whole := s.want(200, "GET /topology/$v")
	whole.holds(`{"truncated":true}`)
	equal(t, "vertices", len(decode[struct{ Vertices []struct{} }](whole).Vertices), 60)
	s.shows("/topology/$v?queue=b", `{"truncated":false,"vertices":[{"name":"b"},{"name":"gone"},{"name":"a"},{"name":"amq.topic"}],"edges":[{},{},{}]}`)
	s.shows("/topology/$v/queues?queue=b&queue=a&queue=gone", `[{"name":"a"},{"name":"b"}]`)
	s.want(404, "GET /topology/$v?exchange=gone")
}
