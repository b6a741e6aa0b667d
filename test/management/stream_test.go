package management

import (
	"net/url"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// startStream makes the stream "events", with the bodies 0 to 4.
func startStream(t *testing.T) site {
	t.Helper()
	s := startKancil(t, "RabbitMQ has no groups, and cannot peek")
	s.want(201, "PUT /queues/$v/events", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	s.publish("amq.default", "events", "0", "1", "2", "3", "4")
	return s
}

func TestOnlyAStreamHasOffsetsAndGroups(t *testing.T) {
	s := startStream(t)
	s.want(201, "PUT /queues/$v/jobs", `{"durable":true}`)
	s.want(201, "PUT /queues/$v/events/groups/g", `{"offset":0}`)
	s.shows("/queues/$v", `[{"name":"events","type":"stream","messages":5,"first_offset":0,"next_offset":5},
		{"name":"jobs","first_offset":null,"next_offset":null}]`)
	s.want(400, "GET /queues/$v/jobs/groups").says("is not a stream")
	s.want(400, "PUT /queues/$v/jobs/groups/g", `{"offset":0}`).says("is not a stream")
	s.want(400, "GET /queues/$v/jobs/messages?offset=0").says("is not a stream")
	s.want(404, "GET /queues/$v/nonesuch/groups")
	s.want(404, "PUT /queues/$v/nonesuch/groups/g", `{"offset":0}`)
}

func TestAGroupShowsItsPlaceAndItsMembers(t *testing.T) {
	s := startStream(t)
	s.shows("/queues/$v/events/groups", `[]`)
	c := s.connect()
	must(t, c.Qos(2, 0, false))
	arguments := amqp.Table{"x-stream-group": "billing", "x-stream-offset": "first", "x-single-active-consumer": true}
	deliveries, err := c.Consume("events", "active", false, false, false, false, arguments)
	must(t, err)
	_, err = c.Consume("events", "spare", false, false, false, false, arguments)
	must(t, err)
	must(t, receive(t, deliveries).Reject(false))
	s.comesToShow("/queues/$v/events/groups", `[{"name":"billing","offset":1,"lag":2,"pending":2,
		"arguments":{"x-single-active-consumer":true},"members":[
		{"consumer_tag":"active","queue":{"name":"events"},"activity_status":"single_active","messages_unacknowledged":2},
		{"consumer_tag":"spare","activity_status":"waiting"}]}]`)
	s.shows("/queues/$v/events", `{"consumers":2,"consumer_details":[{"consumer_tag":"active"},{"consumer_tag":"spare"}]}`)
	s.shows("/consumers/$v", `[{"consumer_tag":"active"},{"consumer_tag":"spare"}]`)

	s.want(204, "PUT /queues/$v/events/groups/billing", `{"offset":"next"}`)
	s.shows("/queues/$v/events/groups", `[{"offset":5,"lag":0,"pending":0,"arguments":{"x-single-active-consumer":true},"members":[{},{}]}]`)
}

func TestAGroupIsMadeMovedAndDeleted(t *testing.T) {
	s := startStream(t)
	path := "/queues/$v/events/groups/" + escape("a/b")
	s.want(201, "PUT "+path, `{"offset":1}`)
	for offset, want := range map[string]string{
		`3`: "3", `"2"`: "2", `99`: "5", `"first"`: "0", `"last"`: "4", `"next"`: "5", `"1h"`: "0",
		`"2001-01-01T00:00:00Z"`: "0", `"2200-01-01T00:00:00+02:00"`: "5",
	} {
		s.want(204, "PUT "+path, `{"offset":`+offset+`}`)
		s.shows("/queues/$v/events/groups", `[{"name":"a/b","offset":`+want+`,"members":[]}]`)
	}
	for _, body := range []string{`{}`, `{"offset":-1}`, `{"offset":1.5}`, `{"offset":"soon"}`, `{"offset":[]}`} {
		s.want(400, "PUT "+path, body).says("offset")
	}
	s.want(204, "DELETE "+path)
	s.want(404, "DELETE "+path)
	s.shows("/queues/$v/events/groups", `[]`)
}

func TestChangingAGroupTakesTheRightToRead(t *testing.T) {
	s := startStream(t)
	s.want(201, "PUT /queues/$v/events/groups/g", `{"offset":1}`)
	user := s.addUser("management")
	s.want(204, "PUT /permissions/$v/$u", `{"configure":".*","write":".*","read":"^$"}`)
	user.want(401, "PUT /queues/$v/events/groups/g", `{"offset":0}`)
	user.want(401, "DELETE /queues/$v/events/groups/g")
	user.want(401, "GET /queues/$v/events/messages?offset=0")
	user.shows("/queues/$v/events/groups", `[{"offset":1}]`)
}

func TestPeekStartsAtAnOffsetOrATime(t *testing.T) {
	s := startStream(t)
	const peek = "/queues/$v/events/messages?"
	s.shows(peek+"count=1", `[{"offset":0,"payload":"0"}]`)
	s.shows(peek+"offset=3", `[{"offset":3,"payload":"3"},{"offset":4,"payload":"4"}]`)
	s.shows(peek+"offset=1&skip=1&count=1", `[{"offset":2}]`)
	s.shows(peek+"offset=last", `[{"offset":4}]`)
	s.shows(peek+"offset=9223372036854775807&skip=9223372036854775807", `[]`)
	s.shows(peek+"time=1h&count=1", `[{"offset":0}]`)

	time.Sleep(2 * time.Millisecond) // so that the next message has a time of its own
	s.publish("amq.default", "events", "5")
	at := decode[[]struct {
		At string `json:"published_at"`
	}](s.want(200, "GET "+peek+"offset=5"))[0].At
	s.shows(peek+"time="+url.QueryEscape(at), `[{"offset":5}]`)

	for _, query := range []string{"offset=soon", "offset=", "time=3", "offset=1&time=1h"} {
		s.want(400, "GET "+peek+query)
	}
}
