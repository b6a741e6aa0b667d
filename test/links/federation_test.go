package links

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// federate gives the exchange or the queue of a name an upstream. The keys start with a comma.
func (s *site) federate(uri, keys, name string) {
	s.t.Helper()
	// RabbitMQ restarts the links of all vhosts that have an upstream of the same name.
	s.put("/parameters/federation-upstream/$v/$v", fmt.Sprintf(`{"value":{"uri":%q%s}}`, uri, keys))
	s.put("/policies/$v/federate", fmt.Sprintf(`{"pattern":"^%s$","definition":{"federation-upstream":%q}}`, name, s.vhost))
}

// awaitCopy waits until a link has bound a key here, or unbound it.
func (s *site) awaitCopy(key string, present bool) {
	s.t.Helper()
	s.awaitText("/exchanges/$v/amq.topic/bindings/source", fmt.Sprintf(`"destination_type":"exchange","routing_key":%q`, key), present)
}

func TestOnlyWantedMessagesCrossToAFederatedExchange(t *testing.T) {
	eachPair(t, func(t *testing.T, down, up *site) {
		down.bind("q", "amq.topic", "eu.#")
		down.federate(up.uri(), "", "amq.topic")
		down.awaitLinks("federation-links", 1, running)
		down.bind("q", "amq.topic", "uk.#")
		up.awaitCopy("uk.#", true)
		q := down.consume("q")
		up.publish("amq.topic", "us.paid", text("unwanted"))
		up.publish("amq.topic", "eu.paid", amqp.Publishing{Body: []byte("eu"), UserId: up.login.Username()})
		d := expect.Bodies(t, q, "eu")
		hop := d.Headers["x-received-from"].([]any)[0].(amqp.Table)
		expect.Equal(t, "the message", fmt.Sprintln(d.Exchange, d.RoutingKey, d.UserId, hop["uri"], hop["exchange"], hop["redelivered"], hop["vhost"]),
			fmt.Sprintln("amq.topic eu.paid", "", "amqp://"+up.amqpAddr+"/"+up.vhost, "amq.topic", false, up.vhost))

		must(t, down.channel().QueueUnbind("q", "eu.#", "amq.topic", nil))
		up.awaitCopy("eu.#", false)
		up.publish("amq.topic", "uk.paid", text("uk"))
		expect.Bodies(t, q, "uk")
		if down.broker != nil {
			down.awaitLinks("federation-links", 1, func(l linkStatus) bool { return l.Forwarded == 2 })
		}

		down.delete("/policies/$v/federate")
		up.awaitText("/queues/$v", "federation: ", false)
		up.awaitText("/exchanges/$v", "federation: ", false)
	})
}

func TestAFederatedExchangeCatchesUpAfterDamage(t *testing.T) {
	const count, size = 4000, 500
	eachFar(t, func(t *testing.T, down, up *site) {
		r := newRelay(t, up.amqpAddr, count*size/3)
		down.bind("q", "amq.topic", "kept")
		down.bind("q", "amq.topic", "stale")
		down.federate(up.uriAt(r.addr), "", "amq.topic")
		down.awaitLinks("federation-links", 1, running)
		up.publish("amq.topic", "kept", numbered(0, count/2, size)...)
		expect.Receive(t, r.stalled)
		must(t, down.channel().QueueUnbind("q", "stale", "amq.topic", nil))
		down.restart()
		up.publish("amq.topic", "kept", numbered(count/2, count/2, size)...)
		if up.broker != nil {
			up.restart()
		}
		r.cut(unlimited)
		wantAtLeastOnce(t, down.consume("q"), count)
		up.awaitCopy("stale", false)
	})
}

func TestTwoWayFederationDoesNotLoop(t *testing.T) {
	for _, hops := range []string{"1", "5"} {
		t.Run("max-hops "+hops, func(t *testing.T) {
			eachFar(t, func(t *testing.T, a, b *site) {
				var queues []<-chan amqp.Delivery
				for s, other := range map[*site]*site{a: b, b: a} {
					s.bind("q", "amq.topic", "#")
					s.federate(other.uri(), `,"max-hops":`+hops, "amq.topic")
					queues = append(queues, s.consume("q"))
				}
				a.awaitLinks("federation-links", 1, running)
				b.awaitLinks("federation-links", 1, running)
				for i, s := range []*site{a, b, a, b} { // an echo would come before the other side's next
					s.publish("amq.topic", "k", numbered(i, 1, 1)...)
					for _, q := range queues {
						expect.Bodies(t, q, fmt.Sprint(i))
					}
				}
				expect.Silence(t, queues[0])
			})
		})
	}
}

func TestMessagesAndBindingsGoAsFarAsMaxHops(t *testing.T) {
	eachPair(t, func(t *testing.T, middle, ends *site) {
		first, last := ends, ends.in(ends.vhost+"-last")
		last.bind("q", "amq.topic", "far")
		last.federate(middle.uri(), `,"max-hops":2`, "amq.topic")
		middle.federate(first.uri(), `,"max-hops":2`, "amq.topic")
		first.awaitCopy("far", true)
		q := last.consume("q")
		first.publish("amq.topic", "far", text("two hops"))
		expect.Equal(t, "hops", len(expect.Bodies(t, q, "two hops").Headers["x-received-from"].([]any)), 2)

		travelled := text("three hops")
		travelled.Headers = amqp.Table{"x-received-from": []any{amqp.Table{"cluster-name": "elsewhere", "vhost": "/"}}}
		first.publish("amq.topic", "far", travelled, text("after"))
		expect.Bodies(t, q, "after")
	})
}

func TestPoliciesChooseUpstreams(t *testing.T) {
	t.Parallel()
	s := kancil(t)
	for _, name := range []string{"eu-1", "eu-2", "us"} {
		s.put("/parameters/federation-upstream/$v/"+name, fmt.Sprintf(`{"value":{"uri":%q}}`, s.in(name).localURI()))
	}
	s.put("/parameters/federation-upstream-set/$v/one", `{"value":[{"upstream":"us","exchange":"orders"},{"upstream":"missing"}]}`)
	s.put("/exchanges/$v/x", `{"type":"headers","durable":true}`)
	s.declare("q", nil)
	must(t, s.channel().QueueBind("q", "", "x", false, amqp.Table{"x-match": "all-with-x", "x-kind": "paid"}))
	for i, choice := range []string{`"federation-upstream-set":"all"`, `"federation-upstream-pattern":"^eu-"`, `"federation-upstream-set":"one"`} {
		s.put("/policies/$v/p", `{"pattern":"^x$","definition":{`+choice+`}}`)
		s.awaitLinks("federation-links", 3-i, running)
	}
	s.in("us").publish("orders", "", amqp.Publishing{Body: []byte("renamed"), Headers: amqp.Table{"x-kind": "paid"}})
	expect.Bodies(t, s.consume("q"), "renamed")

	for _, wrong := range []string{`"federation-upstream":1`, `"federation-upstream-pattern":"("`, `"federation-upstream":"a","federation-upstream-set":"b"`} {
		status, _ := s.request("PUT", "/policies/$v/p", `{"pattern":"^x$","definition":{`+wrong+`}}`)
		expect.Equal(t, wrong, status, 400)
	}
}

func TestAFederatedQueueServesItsConsumers(t *testing.T) {
	eachPair(t, func(t *testing.T, down, up *site) {
		up.bind("jobs", "amq.direct", "key")
		up.publish("amq.direct", "key", numbered(0, 300, 1)...)
		down.declare("jobs", nil)
		down.federate(up.uri(), `,"prefetch-count":20`, "jobs")
		down.awaitLinks("federation-links", 1, running)
		jobs := down.consume("jobs")
		d := expect.Bodies(t, jobs, "0")
		hop := d.Headers["x-received-from"].([]any)[0].(amqp.Table)
		expect.Equal(t, "its origin", fmt.Sprintln(d.Headers["x-original-exchange"], d.Headers["x-original-routing-key"], hop["queue"], hop["visit-count"]), "amq.direct key jobs 1\n")
		for want := 1; want < 300; want++ {
			expect.Bodies(t, jobs, fmt.Sprint(want))
		}
	})
}

func TestAFederatedQueuePullsOnlyWhileItsConsumersHaveRoom(t *testing.T) {
	eachFar(t, func(t *testing.T, down, up *site) {
		for s, other := range map[*site]*site{down: up, up: down} { // both ways, so that the links must not feed each other
			s.declare("jobs", nil)
			s.federate(other.uri(), `,"prefetch-count":10`, "jobs")
			s.awaitLinks("federation-links", 1, running)
		}
		up.publish("", "jobs", numbered(0, 500, 1)...)
		ch := down.channel()
		must(t, ch.Qos(1, 0, false))
		up.awaitReady("jobs", 500)
		jobs, err := ch.Consume("jobs", "", false, false, false, false, nil)
		must(t, err)
		d := expect.Bodies(t, jobs, "0")
		up.awaitQueue("jobs", func(q amqp.Queue) bool { return q.Consumers == 0 })
		expect.Silence(t, jobs)
		up.awaitReady("jobs", 490)

		for range 499 {
			must(t, d.Ack(false))
			d = expect.Receive(t, jobs)
		}
		must(t, d.Ack(false))
		down.awaitQueue("jobs", func(q amqp.Queue) bool { return q.Consumers == 1 })
		own := up.channel()
		_, err = own.Consume("jobs", "", true, false, false, false, nil)
		must(t, err)
		down.awaitQueue("jobs", func(q amqp.Queue) bool { return q.Consumers == 2 })
		must(t, ch.Close())
		must(t, own.Close())
		for _, s := range []*site{down, up} {
			s.awaitQueue("jobs", func(q amqp.Queue) bool { return q.Consumers == 0 })
		}
	})
}

func TestLinksBindAgainToAnExchangeThatIsDeclaredAnew(t *testing.T) {
	eachFar(t, func(t *testing.T, down, up *site) {
		const direct = `{"type":"direct","durable":true}`
		down.put("/exchanges/$v/x", direct)
		down.bind("federated", "x", "copied")
		down.federate(up.uri(), "", "x")
		down.awaitLinks("federation-links", 1, running)
		down.shovel(up.uri(), down.localURI(), `"src-exchange":"x","src-exchange-key":"tapped","dest-queue":"out"`)
		down.awaitLinks("shovels", 1, running)

		up.delete("/exchanges/$v/x")
		up.put("/exchanges/$v/x", direct)
		for key, queue := range map[string]string{"copied": "federated", "tapped": "out"} {
			up.awaitText("/exchanges/$v/x/bindings/source", key, true)
			up.publish("x", key, text(key))
			expect.Bodies(t, down.consume(queue), key)
		}
	})
}

// awaitLog waits until the broker has logged a text.
func (s *site) awaitLog(part string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if log := s.broker.Log(); !strings.Contains(log, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, log)
		}
		return nil
	})
}

// Otherwise the link would change queues after its next outage, and leave that one's backlog behind.
func TestALinkTakesANewClusterNameAtOnce(t *testing.T) {
	t.Parallel()
	down, up := kancil(t), kancil(t)
	down.bind("q", "amq.topic", "key")
	down.federate(up.uri(), "", "amq.topic")
	down.awaitLinks("federation-links", 1, running)
	down.put("/cluster-name", `{"name":"renamed"}`)
	up.awaitText("/exchanges/$v/amq.topic/bindings/source", " renamed:", true)
	down.awaitLog("the cluster has a new name")
	up.publish("amq.topic", "key", text("after"))
	expect.Bodies(t, down.consume("q"), "after")
}

func TestAPolicyThatFindsNoUpstreamIsLogged(t *testing.T) {
	t.Parallel()
	s := kancil(t)
	s.put("/parameters/federation-upstream-set/$v/set", `{"value":[{"upstream":"member"}]}`)
	for _, c := range []struct{ choice, missing string }{
		{`"federation-upstream":"typo"`, "upstream 'typo'"},
		{`"federation-upstream-set":"set"`, "upstream 'member'"},
		{`"federation-upstream-set":"other"`, "an upstream in the set 'other'"},
		{`"federation-upstream-pattern":"^eu"`, "an upstream that matches '^eu'"},
	} {
		s.put("/policies/$v/p", `{"pattern":"^x$","definition":{`+c.choice+`}}`)
		s.awaitLog(`policy=p missing="` + c.missing)
	}
	expect.Equal(t, "the warnings", strings.Count(s.broker.Log(), "policy=p missing="), 4)
}
