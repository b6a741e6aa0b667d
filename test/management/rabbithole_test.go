package management

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// rabbit-hole is the client under Terraform's provider. Its types are strict,
// so a call that returns no error has shown that a response has the right shape.

func (s site) rabbitHole() *rabbithole.Client {
	s.t.Helper()
	c, err := rabbithole.NewClient(s.url(), s.user, s.password)
	must(s.t, err)
	return c
}

// changed returns a check for the result of a call that changes something. The
// client takes a 404 to a DELETE for success; the provider does not.
func changed(t *testing.T) func(*http.Response, error) {
	return func(r *http.Response, err error) {
		t.Helper()
		must(t, err)
		must(t, r.Body.Close())
		if r.StatusCode >= 300 {
			t.Fatalf("%s %s: %s", r.Request.Method, r.Request.URL.Path, r.Status)
		}
	}
}

// result turns a call's error into a panic, which names the line of the call.
func result[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantGone[T any](t *testing.T, get func(vhost, name string) (T, error), vhost, name string) {
	t.Helper()
	_, err := get(vhost, name)
	if refusal, ok := errors.AsType[rabbithole.ErrorResponse](err); !ok || refusal.StatusCode != http.StatusNotFound {
		t.Fatalf("%s after its deletion: got %v, want a 404", name, err)
	}
}

func TestRabbitHoleManagesAccess(t *testing.T) {
	s := start(t)
	c, ok, vhost, user := s.rabbitHole(), changed(t), s.vhost+"/terraform", s.ownUser

	ok(c.PutVhost(vhost, rabbithole.VhostSettings{Description: "d", Tags: rabbithole.VhostTags{"a", "b"}, DefaultQueueType: "quorum"}))
	v := result(c.GetVhost(vhost))
	equal(t, "vhost", [...]string{v.Name, v.Description, v.Tags[1], v.DefaultQueueType}, [...]string{vhost, "d", "b", "quorum"})
	ok(c.PutVhostLimits(vhost, rabbithole.VhostLimitsValues{"max-queues": 5, "max-connections": 6}))
	equal(t, "vhost limit", result(c.GetVhostLimits(vhost))[0].Value["max-queues"], 5)
	ok(c.DeleteVhostLimits(vhost, rabbithole.VhostLimits{"max-queues", "max-connections"}))

	ok(c.PutUserWithoutPassword(user, rabbithole.UserSettings{}))
	ok(c.PutUser(user, rabbithole.UserSettings{PasswordHash: rabbithole.Base64EncodedSaltedPasswordHashSHA256("hashed"),
		HashingAlgorithm: rabbithole.HashingAlgorithmSHA256, Tags: rabbithole.UserTags{"management"}}))
	equal(t, "whoami", result(s.as(user, "hashed").rabbitHole().Whoami()).Name, user)
	ok(c.PutUser(user, rabbithole.UserSettings{Password: "p", Tags: rabbithole.UserTags{"management", "policymaker"}}))
	equal(t, "tag", result(c.GetUser(user)).Tags[1], "policymaker")
	ok(c.PutUserLimits(user, rabbithole.UserLimitsValues{"max-channels": 7}))
	equal(t, "user limit", result(c.GetUserLimits(user))[0].Value["max-channels"], 7)
	equal(t, "all user limits", len(result(c.GetAllUserLimits())) > 0, true)
	ok(c.DeleteUserLimits(user, rabbithole.UserLimits{"max-channels"}))

	ok(c.UpdatePermissionsIn(vhost, user, rabbithole.Permissions{Configure: "c", Write: "w", Read: "r"}))
	want := rabbithole.PermissionInfo{User: user, Vhost: vhost, Configure: "c", Write: "w", Read: "r"}
	equal(t, "permission", result(c.GetPermissionsIn(vhost, user)), want)
	equal(t, "listed", slices.Contains(result(c.ListPermissions()), want), true)
	ok(c.UpdateTopicPermissionsIn(vhost, user, rabbithole.TopicPermissions{Exchange: "amq.topic", Write: "w", Read: "r"}))
	wantTopic := rabbithole.TopicPermissionInfo{User: user, Vhost: vhost, Exchange: "amq.topic", Write: "w", Read: "r"}
	equal(t, "topic permission", result(c.GetTopicPermissionsIn(vhost, user))[0], wantTopic)
	equal(t, "listed", slices.Contains(result(c.ListTopicPermissions()), wantTopic), true)

	ok(c.ClearTopicPermissionsIn(vhost, user))
	wantGone(t, c.GetTopicPermissionsIn, vhost, user)
	ok(c.ClearPermissionsIn(vhost, user))
	wantGone(t, c.GetPermissionsIn, vhost, user)
	ok(c.DeleteUser(user))
	ok(c.DeleteVhost(vhost))
}

func TestRabbitHoleManagesTopology(t *testing.T) {
	s := start(t)
	c, ok, vhost := s.rabbitHole(), changed(t), s.vhost

	ok(c.DeclareExchange(vhost, "e", rabbithole.ExchangeSettings{Type: "headers", Durable: true}))
	equal(t, "exchange type", result(c.GetExchange(vhost, "e")).Type, "headers")
	ok(c.DeclareQueue(vhost, "q", rabbithole.QueueSettings{Type: "quorum", Durable: true, Arguments: map[string]any{"x-message-ttl": 60000.0}}))
	q := result(c.GetQueue(vhost, "q"))
	equal(t, "queue", [...]any{q.Type, q.Durable, q.Arguments["x-message-ttl"]}, [...]any{"quorum", true, 60000.0})

	for _, b := range []rabbithole.BindingInfo{
		{Source: "e", Destination: "q", DestinationType: "queue", RoutingKey: "a.#", Arguments: map[string]any{"x-match": "all"}},
		{Source: "e", Destination: "amq.topic", DestinationType: "exchange", RoutingKey: "#/ b"},
	} {
		// The provider finds a binding again by the last segment of its location.
		r, err := c.DeclareBinding(vhost, b)
		ok(r, err)
		b.PropertiesKey = result(url.PathUnescape(r.Header.Get("Location")[len(b.Destination)+1:]))
		between := c.ListQueueBindingsBetween
		if b.DestinationType == "exchange" {
			between = c.ListExchangeBindingsBetween
		}
		equal(t, "properties key", result(between(vhost, "e", b.Destination))[0].PropertiesKey, b.PropertiesKey)
		equal(t, "bindings", len(result(c.ListBindingsIn(vhost))), 2)
		ok(c.DeleteBinding(vhost, b))
	}

	definition := rabbithole.PolicyDefinition{"max-length": 10}
	ok(c.PutPolicy(vhost, "p", rabbithole.Policy{Pattern: "^q", ApplyTo: "queues", Priority: 1, Definition: definition}))
	equal[any](t, "policy", result(c.GetPolicy(vhost, "p")).Definition["max-length"], 10.0)
	ok(c.PutOperatorPolicy(vhost, "p", rabbithole.OperatorPolicy{Pattern: "^q", ApplyTo: "queues", Definition: definition}))
	equal(t, "operator policy", result(c.GetOperatorPolicy(vhost, "p")).ApplyTo, "queues")
	ok(c.PutFederationUpstream(vhost, "up", rabbithole.FederationDefinition{Uri: rabbithole.URISet{"amqp:///upstream"}, AckMode: "on-confirm", MaxHops: 1}))
	equal(t, "upstream", result(c.GetFederationUpstream(vhost, "up")).Definition.MaxHops, 1)
	ok(c.DeclareShovel(vhost, "s", rabbithole.ShovelDefinition{
		SourceURI: rabbithole.URISet{"amqp:///" + vhost}, SourceQueue: "q",
		DestinationURI: rabbithole.URISet{"amqp:///" + vhost}, DestinationExchange: "amq.fanout",
	}))
	equal(t, "shovel", result(c.GetShovel(vhost, "s")).Definition.SourceQueue, "q")

	ok(c.DeleteShovel(vhost, "s"))
	wantGone(t, c.GetShovel, vhost, "s")
	ok(c.DeleteFederationUpstream(vhost, "up"))
	ok(c.DeleteOperatorPolicy(vhost, "p"))
	wantGone(t, c.GetOperatorPolicy, vhost, "p")
	ok(c.DeletePolicy(vhost, "p"))
	wantGone(t, c.GetPolicy, vhost, "p")
	ok(c.DeleteQueue(vhost, "q"))
	wantGone(t, c.GetQueue, vhost, "q")
	ok(c.DeleteExchange(vhost, "e"))
	wantGone(t, c.GetExchange, vhost, "e")
}

func TestRabbitHoleReadsARunningBroker(t *testing.T) {
	s := start(t)
	c, ok, vhost := s.rabbitHole(), changed(t), s.vhost
	s.want(201, "PUT /queues/$v/q")
	client := s.connect()
	deliveries := client.consume("q")
	published := result(c.PublishToExchange(vhost, "amq.default",
		rabbithole.PublishOptions{RoutingKey: "q", Payload: "p", PayloadEncoding: "string", Properties: map[string]any{"priority": 1}}))
	equal(t, "routed", published.Routed, true)
	receive(t, deliveries)
	s.shows("/queues/$v/q", `{"messages_unacknowledged":1,"consumer_details":[{}]}`)
	s.shows("/vhosts/$v/channels", `[{"consumer_count":1}]`)

	overview := result(c.Overview())
	equal(t, "node runs", result(c.GetNode(overview.Node)).IsRunning, true)
	equal(t, "serves AMQP", slices.Contains(result(c.EnabledProtocols()), "amqp"), true)
	equal(t, "connection", result(c.GetConnection(client.name())).Vhost, vhost)
	equal(t, "channel", result(c.GetChannel(client.name()+" (1)")).ConsumerCount, 1)
	equal(t, "consumer", result(c.ListConsumersIn(vhost))[0].ConsumerTag, "the-tag")
	history := url.Values{"page": {"1"}, "lengths_age": {"60"}, "lengths_incr": {"5"}}
	equal(t, "page", result(c.PagedListQueuesWithParametersIn(vhost, history)).Items[0].MessagesUnacknowledged, 1)
	equal(t, "consumers", len(*result(c.GetQueue(vhost, "q")).ConsumerDetails), 1)
	equal(t, "exported queues", len(*result(c.ListVhostDefinitions(vhost)).Queues), 1)
	equal(t, "alarms", result(c.HealthCheckAlarms()).Status, "ok")
	equal(t, "port", result(c.HealthCheckPortListener(1)).Missing, 1)
	for name, length := range map[string]int{
		"nodes": len(result(c.ListNodes())), "vhosts": len(result(c.ListVhosts())), "users": len(result(c.ListUsers())),
		"queues": len(result(c.ListQueues())), "exchanges": len(result(c.ListExchanges())), "bindings": len(result(c.ListBindings())),
		"connections": len(result(c.ListConnections())), "channels": len(result(c.ListChannels())),
		"feature flags": len(result(c.ListFeatureFlags())), "exported users": len(*result(c.ListDefinitions()).Users),
		"cluster name": len(result(c.GetClusterName()).Name),
	} {
		equal(t, name+" are there", length > 0, true)
	}
	ok(c.PurgeQueue(vhost, "q"))
	ok(c.CloseConnection(client.name()))
}
