package management

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

const (
	noLogin = "no login"
	noTag   = "none"
)

var (
	administrators = []string{"administrator"}
	monitors       = []string{"administrator", "monitoring"}
	policymakers   = []string{"administrator", "policymaker"}
	managers       = []string{"administrator", "monitoring", "policymaker", "management"}
	anyone         = []string{"administrator", "monitoring", "policymaker", "management", noTag, noLogin}
)

// routes says who gets past the door of each route. A route that ends in " *"
// is Kancil's own. Callers that are let in name objects that do not exist, or
// send a body that is refused, so nothing is lost.
var routes = []struct {
	allowed []string
	routes  string
}{
	{anyone, `
		GET /version
		GET /openapi.json *
		POST /session *
		DELETE /session *
		GET /health/checks/is-in-service
		GET /health/checks/ready-to-serve-clients`},
	{managers, `
		GET /overview
		GET /cluster-name
		GET /whoami
		GET /feature-flags
		GET /deprecated-features
		GET /deprecated-features/used
		GET /aliveness-test/{vhost}
		GET /healthchecks/node
		GET /health/checks/alarms
		GET /health/checks/local-alarms
		GET /health/checks/virtual-hosts
		GET /health/checks/node-is-quorum-critical
		GET /health/checks/metadata-store/initialized
		GET /health/checks/metadata-store/initialized/with-data
		GET /health/checks/port-listener/{port}
		GET /health/checks/protocol-listener/{protocol}
		GET /health/checks/certificate-expiration/{within}/{unit}
		GET /connections
		GET /connections/{connection}
		DELETE /connections/{connection}
		GET /connections/{connection}/channels
		GET /connections/username/{user}
		DELETE /connections/username/{user}
		GET /channels
		GET /channels/{channel}
		GET /consumers
		GET /consumers/{vhost}
		GET /vhosts
		GET /vhosts/{vhost}/connections
		GET /vhosts/{vhost}/channels
		GET /exchanges
		GET /exchanges/{vhost}
		GET /exchanges/{vhost}/{exchange}
		PUT /exchanges/{vhost}/{exchange}
		DELETE /exchanges/{vhost}/{exchange}
		GET /exchanges/{vhost}/{exchange}/bindings/source
		GET /exchanges/{vhost}/{exchange}/bindings/destination
		POST /exchanges/{vhost}/{exchange}/publish
		POST /exchanges/{vhost}/{exchange}/explain *
		GET /queues
		GET /queues/detailed
		GET /queues/{vhost}
		GET /queues/{vhost}/{queue}
		PUT /queues/{vhost}/{queue}
		DELETE /queues/{vhost}/{queue}
		GET /queues/{vhost}/{queue}/bindings
		DELETE /queues/{vhost}/{queue}/contents
		POST /queues/{vhost}/{queue}/get
		GET /queues/{vhost}/{queue}/messages *
		PUT /queues/{vhost}/{queue}/pause *
		PUT /queues/{vhost}/{queue}/resume *
		GET /queues/{vhost}/{queue}/redrive *
		POST /queues/{vhost}/{queue}/redrive *
		DELETE /queues/{vhost}/{queue}/redrive *
		GET /queues/{vhost}/{queue}/groups
		PUT /queues/{vhost}/{queue}/groups/{group} *
		DELETE /queues/{vhost}/{queue}/groups/{group} *
		GET /queues/{vhost}/{queue}/settings *
		GET /attention *
		GET /streams *
		GET /streams/{vhost} *
		GET /topology/{vhost} *
		GET /topology/{vhost}/queues *
		GET /bindings
		GET /bindings/{vhost}
		GET /bindings/{vhost}/e/{exchange}/q/{queue}
		POST /bindings/{vhost}/e/{exchange}/q/{queue}
		GET /bindings/{vhost}/e/{exchange}/q/{queue}/{properties_key}
		DELETE /bindings/{vhost}/e/{exchange}/q/{queue}/{properties_key}
		GET /bindings/{vhost}/e/{exchange}/e/{destination}
		POST /bindings/{vhost}/e/{exchange}/e/{destination}
		GET /bindings/{vhost}/e/{exchange}/e/{destination}/{properties_key}
		DELETE /bindings/{vhost}/e/{exchange}/e/{destination}/{properties_key}
		GET /vhost-limits
		GET /vhost-limits/{vhost}
		GET /user-limits
		GET /user-limits/{user}
		GET /policies
		GET /policies/{vhost}
		GET /operator-policies
		GET /operator-policies/{vhost}`},
	{policymakers, `
		GET /policies/{vhost}/{name}
		PUT /policies/{vhost}/{name}
		DELETE /policies/{vhost}/{name}
		GET /parameters
		GET /parameters/{component}
		GET /parameters/{component}/{vhost}
		GET /parameters/{component}/{vhost}/{name}
		PUT /parameters/{component}/{vhost}/{name}
		DELETE /parameters/{component}/{vhost}/{name}
		GET /global-parameters
		GET /global-parameters/{name}
		PUT /global-parameters/{name}
		DELETE /global-parameters/{name}
		DELETE /shovels/vhost/{vhost}/{name} *`},
	{monitors, `
		GET /nodes
		GET /nodes/{node}
		GET /cluster *
		GET /shovels
		GET /shovels/{vhost}
		GET /shovels/vhost/{vhost}/{name}
		DELETE /shovels/vhost/{vhost}/{name}/restart
		GET /federation-links
		GET /federation-links/{vhost}
		GET /federation-links/state/down
		GET /federation-links/{vhost}/state/down
		DELETE /federation-links/vhost/{vhost}/{id}/{node}/restart`},
	{administrators, `
		POST /shutdown *
		POST /cluster/join *
		POST /cluster/recover *
		DELETE /nodes/{node} *
		PUT /nodes/{node}/drain *
		DELETE /nodes/{node}/drain *
		PUT /cluster-name
		PUT /feature-flags/{name}/enable
		GET /definitions
		POST /definitions
		GET /definitions/{vhost}
		POST /definitions/{vhost}
		GET /vhosts/{vhost}
		PUT /vhosts/{vhost}
		DELETE /vhosts/{vhost}
		POST /vhosts/{vhost}/deletion/protection
		DELETE /vhosts/{vhost}/deletion/protection
		GET /vhosts/{vhost}/permissions
		GET /vhosts/{vhost}/topic-permissions
		PUT /vhost-limits/{vhost}/{name}
		DELETE /vhost-limits/{vhost}/{name}
		GET /users
		GET /users/without-permissions
		POST /users/bulk-delete
		GET /users/{user}
		PUT /users/{user}
		DELETE /users/{user}
		GET /users/{user}/permissions
		GET /users/{user}/topic-permissions
		PUT /user-limits/{user}/{name}
		DELETE /user-limits/{user}/{name}
		GET /permissions
		GET /permissions/{vhost}/{user}
		PUT /permissions/{vhost}/{user}
		DELETE /permissions/{vhost}/{user}
		GET /topic-permissions
		GET /topic-permissions/{vhost}/{user}
		PUT /topic-permissions/{vhost}/{user}
		DELETE /topic-permissions/{vhost}/{user}
		DELETE /topic-permissions/{vhost}/{user}/{exchange}
		GET /operator-policies/{vhost}/{name}
		PUT /operator-policies/{vhost}/{name}
		DELETE /operator-policies/{vhost}/{name}`},
}

// forEachRoute skips Kancil's own routes when the broker is another.
func forEachRoute(visit func(route string, allowed []string)) {
	for _, group := range routes {
		for line := range strings.Lines(strings.TrimSpace(group.routes)) {
			if route, own := strings.CutSuffix(strings.TrimSpace(line), " *"); !own || !harness.External() {
				visit(route, group.allowed)
			}
		}
	}
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

// admitted reports whether a route lets the site's user in.
func admitted(s site, route, vhost string) bool {
	s.t.Helper()
	request := strings.NewReplacer("{vhost}", vhost, "/username/{user}", "/username/$u").Replace(route)
	request = pathParameter.ReplaceAllString(request, "missing")
	body := ""
	if method, _, _ := strings.Cut(route, " "); method == "PUT" || method == "POST" {
		body = "{"
	}
	r := s.do(request, body)
	if r.status == 405 || r.status == 500 && !harness.External() {
		s.t.Errorf("%s as %q: %d %s", r.request, s.user, r.status, r.body)
	}
	return r.status != 401
}

func TestEveryRouteAdmitsOnlyItsTags(t *testing.T) {
	admin := start(t)
	admin.want(201, "PUT /vhosts/$v-foreign")
	for _, tag := range anyone {
		t.Run(tag, func(t *testing.T) {
			s := admin
			s.t, s.ownUser = t, harness.Name("u")
			if s = s.addUser(tag); tag == noLogin {
				s = s.as("", "")
			}
			forEachRoute(func(route string, allowed []string) {
				vhost, want := "$v", slices.Contains(allowed, tag)
				switch {
				case want && route == "POST /shutdown": // it has a test of its own
					return
				case want && route == "DELETE /vhosts/{vhost}":
					vhost = "missing"
				}
				if got := admitted(s, route, vhost); got != want {
					t.Errorf("%s: admitted is %v, want %v", route, got, want)
				}
				// Monitors watch these in every vhost. RabbitMQ shows others an empty list of consumers.
				watched := route == "GET /consumers/{vhost}" || route == "GET /vhost-limits/{vhost}"
				if strings.Contains(route, "{vhost}") && tag != "administrator" && (!watched || !harness.External()) {
					if got, want := admitted(s, route, "$v-foreign"), watched && tag == "monitoring"; got != want {
						t.Errorf("%s with no permission in the vhost: admitted is %v, want %v", route, got, want)
					}
				}
			})
		})
	}
}

func TestTheDescriptionHasExactlyTheRoutesThatAreTested(t *testing.T) {
	s := startKancil(t, "RabbitMQ has no OpenAPI description")
	r := s.want(200, "GET /openapi.json")
	description := decode[struct {
		Paths      map[string]map[string]struct{ Summary string }
		Components struct{ Schemas map[string]json.RawMessage }
	}](r)
	described := map[string]bool{}
	for path, operations := range description.Paths {
		for method, operation := range operations {
			described[strings.ToUpper(method)+" "+strings.TrimPrefix(path, "/api")] = operation.Summary != ""
		}
	}
	forEachRoute(func(route string, _ []string) {
		if !described[route] {
			t.Errorf("%s is not described", route)
		}
		delete(described, route)
	})
	for route := range described {
		t.Errorf("%s is missing from this file's table of routes", route)
	}
	for _, reference := range regexp.MustCompile(`"#/components/schemas/([^"]*)"`).FindAllStringSubmatch(r.body, -1) {
		if description.Components.Schemas[reference[1]] == nil {
			t.Errorf("the schema %s is not defined", reference[1])
		}
	}
}

func TestListsHoldOnlyTheVHostsThatAUserMayUse(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /vhosts/$v-foreign")
	for _, vhost := range []string{"$v", "$v-foreign"} {
		s.want(201, "PUT /queues/"+vhost+"/q")
		s.want(201, "PUT /policies/"+vhost+"/p", `{"pattern":"","definition":{"max-length":1}}`)
		s.want(201, "PUT /operator-policies/"+vhost+"/p", `{"pattern":"","definition":{"max-length":1}}`)
		s.want(204, "PUT /vhost-limits/"+vhost+"/max-queues", `{"value":9}`)
	}
	user := s.addUser("policymaker")
	user.shows("/vhosts", `[{"name":"$v"}]`)
	for _, list := range []string{"/queues", "/bindings", "/policies", "/operator-policies", "/vhost-limits", "/parameters/vhost-limits"} {
		user.shows(list, `[{"vhost":"$v"}]`)
	}
	user.shows("/exchanges?page=1", `{"total_count":7}`)

	s.want(204, "PUT /users/$u", `{"password":"`+testPassword+`","tags":"monitoring"}`)
	user.shows("/queues", `[{"vhost":"$v"}]`)
	equal(t, "a monitor sees every vhost", strings.Contains(user.want(200, "GET /vhosts").body, s.vhost+"-foreign"), true)
}
