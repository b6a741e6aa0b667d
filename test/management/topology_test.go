package management

import (
	"encoding/json"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestQueuesAreDeclaredShownAndDeleted(t *testing.T) {
	s := start(t)
	const declaration = `{"durable":true,"arguments":{"x-max-length":5}}`
	s.want(404, "GET /queues/$v/q").holds(`{"error":"Object Not Found","reason":"Not Found"}`)
	s.want(201, "PUT /queues/$v/q", declaration)
	s.want(204, "PUT /queues/$v/q", declaration)
	s.want(400, "PUT /queues/$v/q", `{"durable":"false"}`).says("inequivalent arg 'durable'")
	s.shows("/queues/$v/q", `{"name":"q","vhost":"$v","type":"classic","state":"running","durable":true,"auto_delete":false,
		"exclusive":false,"arguments":{"x-max-length":5,"x-queue-type":"classic"},"messages":0,"consumers":0,"consumer_details":[]}`)
	_, err := s.connect().QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": int32(5)})
	must(t, err)

	s.want(201, "PUT /queues/$v/plain")
	s.want(201, "PUT /queues/$v/replicated", `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`)
	s.shows("/queues/$v", `[{"name":"plain","durable":false},{"name":"q"},{"name":"replicated","type":"quorum"}]`)

	s.want(400, "PUT /queues/$v/bad", `{"arguments":{"x-max-length":"five"}}`).says("invalid arg 'x-max-length'")
	s.want(400, "PUT /queues/$v/bad", `{`).says("not_json")
	s.want(401, "PUT /queues/$v/amq.reserved")
	s.want(404, "PUT /queues/$v-missing/q")
	s.want(204, "DELETE /queues/$v/q")
	s.want(404, "DELETE /queues/$v/q")
}

func TestConditionalDeletesAndPurge(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.publish("amq.default", "q", "a", "b")
	s.want(400, "DELETE /queues/$v/q?if-empty=true").says("not empty")
	s.want(204, "DELETE /queues/$v/q/contents")
	s.want(404, "DELETE /queues/$v/missing/contents")
	s.connect().consume("q")
	s.want(400, "DELETE /queues/$v/q?if-unused=true").says("in use")
	s.want(204, "DELETE /queues/$v/q?if-empty=true")
}

func TestAnExclusiveQueueIsShownButLocked(t *testing.T) {
	s := start(t)
	c := s.connect()
	_, err := c.QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	s.shows("/queues/$v/mine", `{"exclusive":true,"owner_pid_details":{"name":"`+c.name()+`"}}`)
	s.want(400, "DELETE /queues/$v/mine").says("exclusive access")
	s.want(400, "DELETE /queues/$v/mine/contents").says("exclusive access")
}

func TestExchangesAreDeclaredShownAndDeleted(t *testing.T) {
	s := start(t)
	s.shows("/exchanges/$v", `[{"name":"","type":"direct"},{"name":"amq.direct"},{"name":"amq.fanout"},{"name":"amq.headers"},
		{"name":"amq.match"},{"name":"amq.rabbitmq.trace","internal":true},{"name":"amq.topic"}]`)
	s.shows("/exchanges/$v/amq.default", `{"name":"","durable":true}`)
	const declaration = `{"type":"topic","durable":true,"internal":true,"arguments":{"alternate-exchange":"other"}}`
	s.want(201, "PUT /exchanges/$v/e", declaration)
	s.want(204, "PUT /exchanges/$v/e", declaration)
	s.shows("/exchanges/$v/e", declaration)
	s.want(201, "PUT /exchanges/$v/plain")
	s.shows("/exchanges/$v/plain", `{"type":"direct","durable":false,"auto_delete":false,"vhost":"$v"}`)
	s.want(400, "PUT /exchanges/$v/plain", `{"type":"fanout"}`).says("inequivalent arg 'type'")
	s.want(400, "PUT /exchanges/$v/bad", `{"type":"nonsense"}`).says("exchange type 'nonsense'")
	s.want(401, "PUT /exchanges/$v/amq.reserved")
	s.want(401, "DELETE /exchanges/$v/amq.topic")
	s.want(401, "DELETE /exchanges/$v/amq.default")

	s.want(201, "POST /bindings/$v/e/e/e/plain")
	s.want(400, "DELETE /exchanges/$v/e?if-unused=true").says("in use")
	s.want(204, "DELETE /exchanges/$v/e")
	s.want(404, "DELETE /exchanges/$v/e")
	s.want(404, "GET /exchanges/$v/e")
}

func TestBindingsAreListedFromEitherEnd(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.want(201, "PUT /exchanges/$v/e")
	equal(t, "location", s.want(201, "POST /bindings/$v/e/e/q/q", `{"routing_key":"k"}`).header.Get("Location"), "q/k")
	equal(t, "location", s.want(201, "POST /bindings/$v/e/amq.fanout/e/e").header.Get("Location"), "e/~")
	const (
		implicit   = `{"source":"","destination":"q","routing_key":"q","properties_key":"q"}`
		toQueue    = `{"source":"e","vhost":"$v","destination":"q","destination_type":"queue","routing_key":"k","arguments":{},"properties_key":"k"}`
		toExchange = `{"source":"amq.fanout","destination":"e","destination_type":"exchange","routing_key":"","properties_key":"~"}`
	)
	s.shows("/bindings/$v", "["+implicit+","+toExchange+","+toQueue+"]")
	s.shows("/queues/$v/q/bindings", "["+implicit+","+toQueue+"]")
	s.shows("/exchanges/$v/amq.default/bindings/source", "["+implicit+"]")
	s.shows("/exchanges/$v/e/bindings/source", "["+toQueue+"]")
	s.shows("/exchanges/$v/e/bindings/destination", "["+toExchange+"]")
	s.shows("/bindings/$v/e/e/q/q", "["+toQueue+"]")
	s.shows("/bindings/$v/e/amq.default/q/q", "["+implicit+"]")
	s.shows("/bindings/$v/e/amq.fanout/e/e", "["+toExchange+"]")
	s.shows("/bindings/$v/e/missing/q/q", "[]")
	s.shows("/bindings/$v/e/e/q/q/k", toQueue)
	s.publish("amq.fanout", "k", "through both")
	s.wantDrained("q", "through both")

	s.want(404, "POST /bindings/$v/e/missing/q/q").says("no exchange 'missing'")
	s.want(401, "POST /bindings/$v/e/amq.default/q/q")
	s.want(401, "DELETE /bindings/$v/e/amq.default/q/q/q")
	s.want(204, "DELETE /bindings/$v/e/e/q/q/k")
	s.want(404, "DELETE /bindings/$v/e/e/q/q/k")
	s.want(204, "DELETE /bindings/$v/e/amq.fanout/e/e/~")
	s.shows("/bindings/$v", "["+implicit+"]")
}

func TestEveryBindingIsFoundByItsPropertiesKey(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	const path = "/bindings/$v/e/amq.topic/q/q"
	s.want(201, "POST "+path, `{"routing_key":"a b/#~%_.*-+"}`)
	s.shows(path, `[{"properties_key":"a+b%2F%23%7E%25_.%2A-%2B"}]`)
	s.want(201, "POST "+path, `{"routing_key":"~"}`)
	s.want(201, "POST "+path, `{"arguments":{"a":1}}`)
	s.want(201, "POST "+path, `{"arguments":{"a":2}}`)
	location := s.want(201, "POST "+path, `{"routing_key":"#","arguments":{"b":1,"a":"x"}}`).header.Get("Location")
	s.shows("/bindings/$v/e/amq.topic/q/"+location, `{"routing_key":"#","arguments":{"a":"x","b":1}}`)

	bindings := decode[[]struct {
		Key string `json:"properties_key"`
	}](s.want(200, "GET "+path))
	equal(t, "bindings", len(bindings), 5)
	for _, b := range bindings {
		s.want(204, "DELETE "+path+"/"+escape(b.Key))
	}
	s.shows(path, "[]")
}

func TestABindingMadeOverAMQPIsDeletedWhateverItsArgumentTypes(t *testing.T) {
	s := startKancil(t, "RabbitMQ rebuilds the arguments from JSON")
	s.want(201, "PUT /queues/$v/q")
	must(t, s.connect().QueueBind("q", "é\xff", "amq.headers", false, amqp.Table{"small": int8(1), "raw": []byte{0xff}}))
	const path = "/bindings/$v/e/amq.headers/q/q"
	key := decode[[]struct {
		Key string `json:"properties_key"`
	}](s.want(200, "GET "+path))[0].Key
	s.want(204, "DELETE "+path+"/"+escape(key))
	s.shows(path, "[]")
}

func wantUsableName(s site, name string) {
	s.t.Helper()
	quoted, _ := json.Marshal(name)
	s.want(201, "PUT /queues/$v/"+escape(name))
	s.want(201, "PUT /exchanges/$v/"+escape(name))
	s.want(201, "POST /bindings/$v/e/"+escape(name)+"/q/"+escape(name))
	s.shows("/queues/$v/"+escape(name), `{"name":`+string(quoted)+`}`)
	s.publish(escape(name), "", "found")
	s.wantDrained(escape(name), "found")
	s.want(204, "DELETE /queues/$v/"+escape(name))
}

func TestAwkwardNamesWork(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a/b", "//", "100%", "%2F", "#?&+ ", `<img src="x">`, "キュー", "bindings", strings.Repeat("n", 255)} {
		wantUsableName(s, name)
	}
}

func TestDotsAreNames(t *testing.T) {
	s := startKancil(t, "RabbitMQ resolves dots in a path")
	wantUsableName(s, ".")
	wantUsableName(s, "..")
}

func TestNamesThatAMQPCouldNotCarryAreRefused(t *testing.T) {
	s := startKancil(t, "RabbitMQ takes some of these")
	long := strings.Repeat("n", 256)
	s.want(400, "PUT /queues/$v/"+long)
	s.want(400, "PUT /exchanges/$v/"+long)
	s.want(400, "PUT /vhosts/"+long)
	s.want(400, "PUT /queues/$v/%0A") // with line ends stripped it would ask for a generated name
	s.want(400, "PUT /queues/$v/%FF")
	s.want(201, "PUT /queues/$v/q")
	s.want(400, "POST /bindings/$v/e/amq.direct/q/q", `{"routing_key":"`+long+`"}`)
	s.want(400, "POST /exchanges/$v/amq.direct/publish", message(long, ""))
	s.shows("/queues/$v", `[{"name":"q"}]`)
}
