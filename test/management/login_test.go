package management

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/internal/control"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestABadLoginIsRefused(t *testing.T) {
	s := start(t)
	challenge := s.as("", "").want(401, "GET /overview").header.Get("WWW-Authenticate")
	equal(t, "asks for a password", strings.HasPrefix(challenge, "Basic "), true)
	wrongPassword, unknownUser := s.as("guest", "wrong").want(401, "GET /overview"), s.as("nobody", "guest").want(401, "GET /overview")
	equal(t, "the answer for an unknown user", unknownUser.body, wrongPassword.body)
	s.addUser("").want(401, "GET /overview").holds(`{"error":"not_authorised","reason":"Not management user"}`)
}

func TestGuestIsRefusedWhatMayHaveComeFromElsewhere(t *testing.T) {
	s := startKancil(t, "RabbitMQ looks only at the peer's address")
	user := s.addUser("management")
	for _, header := range [][2]string{
		{"Forwarded", "for=192.0.2.1"}, {"X-Forwarded-For", "127.0.0.1"}, {"X-Forwarded-Proto", "https"}, {"X-Real-IP", "192.0.2.1"},
		{"Via", "1.1 proxy"}, {"CF-Connecting-IP", "192.0.2.1"},
		{"Host", "broker.example"}, {"Host", "127.0.0.1.example:15672"}, {"Host", "localhost.example"},
		{"Origin", "https://page.example"}, {"Origin", "null"},
	} {
		s.withHeader(header[0], header[1]).want(401, "GET /whoami").says("localhost")
		user.withHeader(header[0], header[1]).want(200, "GET /whoami")
	}
	for _, header := range [][2]string{{"Host", "LocalHost:15672"}, {"Host", "[::1]"}, {"Host", "127.0.0.2"}, {"Origin", "http://localhost:3000"}} {
		s.withHeader(header[0], header[1]).want(200, "GET /whoami")
	}
}

func TestAnotherSitesPageCannotChangeAnything(t *testing.T) {
	s := startKancil(t, "RabbitMQ has no such check")
	user := s.addUser("management")
	user.withHeader("Sec-Fetch-Site", "cross-site").want(403, "PUT /queues/$v/q")
	user.withHeader("Origin", "https://page.example").want(403, "PUT /queues/$v/q")
	user.withHeader("Origin", s.url()).want(201, "PUT /queues/$v/q")
}

func TestResponsesAreJSONThatIsNotKept(t *testing.T) {
	s := startKancil(t, "RabbitMQ sends other headers")
	wrongMethod := s.want(405, "PATCH /queues/$v/q")
	equal(t, "Allow", wrongMethod.header.Get("Allow"), "DELETE, GET, PUT")
	for _, r := range []response{
		wrongMethod, s.want(200, "GET /users"), s.want(404, "GET /nonsense"), s.as("", "").want(401, "GET /users"),
		s.want(413, "PUT /queues/$v/q", strings.Repeat(" ", 1<<20+1)),
	} {
		got := [...]string{r.header.Get("Content-Type"), r.header.Get("X-Content-Type-Options"), r.header.Get("Cache-Control")}
		equal(t, r.request, got, [...]string{"application/json", "nosniff", "no-store"})
	}
}

// owner returns the API as the control socket serves it, with no login.
func (s site) owner() site {
	s.prefix, s.transport = "", &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return control.Dial(ctx, s.broker.DataDir)
	}}
	return s.as("", "")
}

func TestTheOwnersSocketNeedsNoLoginButChecksOneThatIsGiven(t *testing.T) {
	s := startProcess(t)
	owner := s.owner()
	owner.want(204, "DELETE /users/guest")
	owner.want(201, "PUT /queues/$v/q")
	owner.publish("amq.default", "q", "from the owner")
	owner.want(201, "PUT /vhosts/$v-new")
	owner.shows("/permissions", "[]")

	user := owner.addUser("management")
	user.shows("/whoami", `{"name":"$u"}`)
	user.want(401, "GET /users")
	user.as(s.ownUser, "wrong").want(401, "GET /whoami")
	owner.withHeader("Authorization", "Bearer token").want(401, "GET /whoami")
}

func TestAPathPrefixAndHeadersAreHonoured(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "management.path_prefix = /mq", "management.hsts.policy = max-age=60")
	s := site{t: t, broker: b, user: "guest", password: "guest"}
	s.want(404, "GET /whoami")
	s.prefix = "/mq"
	equal(t, "header", s.want(200, "GET /exchanges/%2F/amq.topic").header.Get("Strict-Transport-Security"), "max-age=60")
	s.owner().want(200, "GET /whoami")
}
