package management

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const ownEndpoint = "RabbitMQ has no such endpoint"

func TestPeekChangesNothing(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.want(201, "PUT /queues/$v/q")
	c := s.connect()
	c.publish("", "q", "held", "second", "\xffthird")
	held, _, err := c.Get("q", false)
	must(t, err)

	const peek = "/queues/$v/q/messages"
	s.shows(peek, `[
		{"payload":"held","state":"unacknowledged","due_at":null},
		{"payload":"second","state":"ready","redelivered":false,"exchange":"","routing_key":"q","payload_bytes":6,"payload_encoding":"string","properties":{}},
		{"payload":"/3RoaXJk","state":"ready","payload_encoding":"base64"}]`)
	s.shows(peek+"?skip=1&count=1&truncate=3&encoding=base64", `[{"payload":"c2Vj","payload_bytes":6}]`)
	s.shows(peek+"?skip=3", `[]`)
	for _, query := range []string{"count=1001", "count=-1", "skip=-1", "skip=x", "truncate=-1", "encoding=hex"} {
		s.want(400, "GET "+peek+"?"+query)
	}
	s.want(404, "GET /queues/$v/missing/messages")

	must(t, held.Ack(false))
	s.want(200, "POST /queues/$v/q/get", take(9, "ack_requeue_false")).holds(`[{"payload":"second","redelivered":false},{"redelivered":false}]`)
}

func TestWaitingMessagesAreCountedAndShownWithTheirTime(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.want(201, "PUT /queues/$v/q", `{"arguments":{"x-delayed-retry-min":3600000}}`)
	s.publish("amq.default", "q", "later")
	s.want(200, "POST /queues/$v/q/get", take(1, "reject_requeue_true"))
	s.shows("/queues/$v/q", `{"messages_ready":1,"messages_delayed":0}`) // a look is not a failure
	must(t, receive(t, s.connect().consume("q")).Reject(true))
	s.comesToShow("/queues/$v/q", `{"messages":1,"messages_ready":0,"messages_delayed":1}`)
	peeked := decode[[]struct {
		State string
		DueAt time.Time `json:"due_at"`
	}](s.want(200, "GET /queues/$v/q/messages"))
	equal(t, "state", peeked[0].State, "waiting")
	equal(t, "wait", time.Until(peeked[0].DueAt).Round(10*time.Minute), time.Hour)

	s.want(201, "PUT /exchanges/$v/e", `{"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`)
	s.want(200, "POST /exchanges/$v/e/publish", `{"routing_key":"","payload":"held","payload_encoding":"string","properties":{"headers":{"x-delay":3600000}}}`)
	s.shows("/exchanges/$v/e", `{"messages_delayed":1}`)
	s.shows("/queues/$v/amq.delayed.e/messages", `[{"state":"waiting","payload":"held"}]`)
	s.shows("/queues/$v", `[{"name":"q"}]`)
}

func TestAMessageRejectedOverHTTPIsDeadLetteredAndCanBeRedriven(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.want(201, "PUT /queues/$v/dead")
	s.want(201, "PUT /queues/$v/q", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	s.publish("amq.default", "q", "again")
	s.want(200, "POST /queues/$v/q/get", take(1, "reject_requeue_false"))
	s.comesToShow("/queues/$v/dead/messages", `[{"properties":{"headers":{"x-death":[{"queue":"q","reason":"rejected"}]}}}]`)
	s.comesToShow("/queues/$v/q", `{"messages":0,"messages_dlx":0,"events":{"dead_lettered_rejected":1}}`)
	s.want(202, "POST "+redrive)
	s.comesToShow(redrive, `{"state":"finished","moved":1}`)
	s.wantDrained("q", "again")
}

func TestAPausedQueueTakesMessagesButDeliversNone(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.want(201, "PUT /queues/$v/q")
	c := s.connect()
	deliveries := c.consume("q")
	s.want(204, "PUT /queues/$v/q/pause")
	s.want(204, "PUT /queues/$v/q/pause")
	c.publish("", "q", "waits")
	s.shows("/queues/$v/q", `{"state":"paused","messages_ready":1,"messages_unacknowledged":0}`)
	s.want(204, "PUT /queues/$v/q/resume")
	equal(t, "body", string(receive(t, deliveries).Body), "waits")
	s.shows("/queues/$v/q", `{"state":"running"}`)
	s.want(404, "PUT /queues/$v/missing/pause")
}

// deadLetter puts a message in the queue "dead" as if it had died in another.
func (c *client) deadLetter(body, queue, reason string) {
	c.t.Helper()
	death := amqp.Table{"queue": queue, "reason": reason, "count": int64(1), "exchange": "", "routing-keys": []any{queue}}
	headers := amqp.Table{"x-death": []any{death}, "x-last-death-queue": queue, "x-last-death-reason": reason}
	equal(c.t, "confirmed", c.try("", "dead", amqp.Publishing{Body: []byte(body), Headers: headers}), true)
}

func startWithDeadLetters(t *testing.T) site {
	t.Helper()
	s := startKancil(t, ownEndpoint)
	for _, queue := range []string{"dead", "a", "b"} {
		s.want(201, "PUT /queues/$v/"+queue)
	}
	c := s.connect()
	c.deadLetter("a1", "a", "rejected")
	c.publish("", "dead", "never died")
	c.deadLetter("b1", "b", "expired")
	c.deadLetter("a2", "a", "expired")
	return s
}

const redrive = "/queues/$v/dead/redrive"

func TestRedriveReturnsEachMessageToWhereItDied(t *testing.T) {
	s := startWithDeadLetters(t)
	s.want(404, "GET "+redrive)
	s.want(202, "POST "+redrive).holds(`{"total":4}`)
	s.comesToShow(redrive, `{"state":"finished","total":4,"moved":3,"skipped":1,"error":null}`)
	s.wantDrained("a", "a1", "a2")
	s.wantDrained("b", "b1")
	s.wantDrained("dead", "never died")
}

func TestRedriveTakesAReasonACountAndADestination(t *testing.T) {
	s := startWithDeadLetters(t)
	s.want(202, "POST "+redrive, `{"reason":"expired","count":1,"destination":"a"}`)
	s.comesToShow(redrive, `{"state":"finished","moved":1}`)
	s.wantDrained("a", "b1")
	s.wantDrained("dead", "a1", "never died", "a2")

	s.want(400, "POST "+redrive, `{"destination":"missing"}`)
	s.want(400, "POST "+redrive, `{"count":-1}`)
	s.want(400, "POST "+redrive, `{"rate":-1}`)
	s.want(404, "POST /queues/$v/missing/redrive")
}

func TestASlowRedriveCanBeStopped(t *testing.T) {
	s := startWithDeadLetters(t)
	s.want(202, "POST "+redrive, `{"rate":0.001}`).holds(`{"state":"running"}`)
	s.want(409, "POST "+redrive)
	s.want(204, "DELETE "+redrive)
	job := decode[struct {
		State string
		Moved int
	}](s.want(200, "GET "+redrive))
	equal(t, "state", job.State, "stopped")
	s.shows("/queues/$v/dead", fmt.Sprintf(`{"messages_ready":%d,"messages_unacknowledged":0}`, 4-job.Moved))
	s.want(202, "POST "+redrive)
}

func TestKancilsOwnEndpointsNeedPermissions(t *testing.T) {
	s := startWithDeadLetters(t)
	user := s.addUser("management")
	s.want(204, "PUT /permissions/$v/$u", `{"configure":"","write":"","read":""}`)
	user.want(401, "GET /queues/$v/dead/messages")
	user.want(401, "PUT /queues/$v/dead/pause")
	user.want(401, "POST "+redrive)
	s.want(202, "POST "+redrive, `{"rate":0.001}`)
	user.want(401, "DELETE "+redrive)
}

func TestExplainFollowsBindingsWithoutPublishing(t *testing.T) {
	s := startKancil(t, ownEndpoint)
	s.want(201, "PUT /queues/$v/all")
	s.want(201, "PUT /queues/$v/large")
	s.want(201, "POST /bindings/$v/e/amq.topic/q/all", `{"routing_key":"orders.#"}`)
	s.want(201, "POST /bindings/$v/e/amq.topic/q/all", `{"routing_key":"users.#"}`)
	s.want(201, "POST /bindings/$v/e/amq.topic/e/amq.headers", `{"routing_key":"orders.new"}`)
	s.want(201, "POST /bindings/$v/e/amq.headers/q/large", `{"arguments":{"size":"large"}}`)

	const explain = "POST /exchanges/$v/amq.topic/explain"
	s.want(200, explain, `{"routing_key":"orders.old"}`).
		holds(`{"routed":true,"queues":["all"],"bindings":[{"source":"amq.topic","destination":"all","routing_key":"orders.#"}]}`)
	s.want(200, explain, `{"routing_key":"orders.new","headers":{"size":"large"}}`).holds(`{"queues":["all","large"],"bindings":[{},{},{}]}`)
	s.want(200, explain, `{"routing_key":"orders.new","properties":{"headers":{"size":"large"}}}`).holds(`{"queues":["all","large"]}`)
	s.want(200, explain, `{"routing_key":"nothing"}`).holds(`{"routed":false,"queues":[],"bindings":[]}`)
	s.want(200, "POST /exchanges/$v/amq.default/explain", `{"routing_key":"all"}`).holds(`{"queues":["all"],"bindings":[{"source":""}]}`)
	s.want(404, "POST /exchanges/$v/missing/explain")
	s.shows("/queues/$v", `[{"messages":0},{"messages":0}]`)
}

func TestShutdownClosesConnections(t *testing.T) {
	s := startProcess(t)
	c := s.connect()
	s.want(202, "POST /shutdown")
	c.wantClosed(amqp.ConnectionForced, "")
}
