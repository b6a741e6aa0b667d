package management

import (
	"encoding/base64"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMessagePublishedOverHTTPReachesAnAMQPClientWhole(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.want(200, "POST /exchanges/$v//publish", `{"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":
		{"delivery_mode":2,"priority":3,"timestamp":12,"message_id":"m","user_id":"guest","headers":{"n":1,"f":1.0,"l":["a"]}}}`).holds(`{"routed":true}`)
	d := receive(t, s.connect().consume("q"))
	equal(t, "body", string(d.Body), "\xff\x00")
	equal(t, "properties", [...]any{d.DeliveryMode, d.Priority, d.Timestamp.Unix(), d.MessageId, d.Headers["n"], d.Headers["f"]},
		[...]any{uint8(2), uint8(3), int64(12), "m", int64(1), 1.0})
}

func TestPublishReportsWhatWentWrong(t *testing.T) {
	s := start(t)
	const publish = "POST /exchanges/$v/amq.direct/publish"
	s.want(200, publish, message("nowhere", "")).holds(`{"routed":false}`)
	s.want(404, "POST /exchanges/$v/missing/publish", message("", ""))
	s.want(400, "POST /exchanges/$v/amq.rabbitmq.trace/publish", message("", "")).says("cannot publish to internal exchange")
	s.want(400, publish, `{}`)
	s.want(400, publish, `{"routing_key":"","payload":"!","payload_encoding":"base64","properties":{}}`)
	s.want(400, publish, `{"routing_key":"","payload":"","payload_encoding":"hex","properties":{}}`)
	s.want(400, publish, `{"routing_key":"","payload":"","payload_encoding":"string","properties":{"user_id":"other"}}`).says("user_id property")
}

func TestGetTakesOrReturnsMessages(t *testing.T) {
	s := start(t)
	const get = "POST /queues/$v/q/get"
	s.want(201, "PUT /queues/$v/q")
	c := s.connect()
	equal(t, "confirmed", c.try("", "q", amqp.Publishing{Body: []byte("héllo"), ContentType: "text/plain", Headers: amqp.Table{"n": int32(7)}}), true)
	c.publish("", "q", "\xff", "third", "fourth")

	s.want(200, get, take(2, "ack_requeue_true")).holds(`[
		{"payload":"héllo","payload_encoding":"string","payload_bytes":6,"redelivered":false,"exchange":"","routing_key":"q",
		 "message_count":3,"properties":{"content_type":"text/plain","headers":{"n":7}}},
		{"payload":"/w==","payload_encoding":"base64","payload_bytes":1,"message_count":2}]`)
	s.want(200, get, `{"count":"1","ackmode":"reject_requeue_true","encoding":"auto","truncate":1}`).
		holds(`[{"payload":"h","payload_bytes":6,"redelivered":true}]`)
	s.want(200, get, `{"count":1,"ackmode":"ack_requeue_false","encoding":"base64"}`).holds(`[{"payload":"aMOpbGxv","payload_encoding":"base64"}]`)
	s.want(200, get, take(1, "reject_requeue_false")).holds(`[{"payload":"/w=="}]`)
	s.wantDrained("q", "third", "fourth")
	s.want(200, get, take(1, "ack_requeue_true")).holds(`[]`)

	s.want(400, get, `{}`)
	s.want(400, get, take(1, "nonsense"))
	s.want(404, "POST /queues/$v/missing/get", take(1, "ack_requeue_true"))
}

func TestALargeBodyPassesThroughTheAPI(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	body := strings.Repeat("é€\"\\\n\t😀abcd", 3<<16) // 17 bytes, so that pieces end inside characters
	s.publish("amq.default", "q", body)
	s.want(200, "POST /queues/$v/q/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto","truncate":5}`).
		holds(`[{"payload":"é€","payload_bytes":3342336}]`)
	got := decode[[]struct{ Payload string }](s.want(200, "POST /queues/$v/q/get", take(1, "ack_requeue_false")))
	equal(t, "the body is whole", len(got) == 1 && got[0].Payload == body, true)
}

func TestPublishKeepsToTheMessageSizeLimit(t *testing.T) {
	s := startProcess(t, "max_message_size = 4096")
	s.want(201, "PUT /queues/$v/q")
	encoded := base64.StdEncoding.EncodeToString(make([]byte, 4096))
	s.want(200, "POST /exchanges/$v//publish", `{"routing_key":"q","payload":"`+encoded+`","payload_encoding":"base64"}`)
	s.want(400, "POST /exchanges/$v//publish", message("q", strings.Repeat("x", 4097))).says("4096")
	s.shows("/queues/$v/q", `{"messages":1}`)
}

func TestAPersistentMessageIsSafeOncePublishAnswers(t *testing.T) {
	s := startProcess(t)
	s.want(201, "PUT /queues/$v/q", `{"durable":true}`)
	s.want(200, "POST /exchanges/$v//publish", `{"routing_key":"q","payload":"kept","payload_encoding":"string","properties":{"delivery_mode":2}}`)
	s.broker.Kill()
	s.broker.Restart()
	s.wantDrained("q", "kept")
}
