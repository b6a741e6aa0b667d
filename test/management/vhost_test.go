package management

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestVHostsKeepTheirSettings(t *testing.T) {
	s := start(t)
	s.shows("/vhosts/$v", `{"name":"$v","description":"","tags":[],"default_queue_type":"classic","tracing":false}`)
	s.shows("/permissions/$v/guest", everything)
	s.want(204, "PUT /vhosts/$v", `{"description":"Orders","tags":"a,b","default_queue_type":"quorum"}`)
	const settings = `"description":"Orders","tags":["a","b"],"default_queue_type":"quorum"`
	s.shows("/vhosts/$v", `{`+settings+`,"metadata":{`+settings+`}}`)
	_, err := s.connect().QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	s.shows("/queues/$v/q", `{"type":"quorum"}`)

	s.want(201, "PUT /vhosts/%2F$v%2F")
	s.shows("/exchanges/%2F$v%2F/amq.topic", `{"vhost":"/$v/"}`)
}

func TestDeletingAVHostEndsAllThatIsInIt(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q", `{"durable":true}`)
	s.want(201, "PUT /policies/$v/p", `{"pattern":"","definition":{"max-length":1}}`)
	c := s.addUser("").connect()
	c.publish("", "q", "gone")
	s.shows("/vhosts/$v/connections", "[{}]")

	s.want(204, "POST /vhosts/$v/deletion/protection")
	s.shows("/vhosts/$v", `{"protected_from_deletion":true}`)
	s.want(412, "DELETE /vhosts/$v").says("protected from deletion")
	s.want(204, "DELETE /vhosts/$v/deletion/protection")
	s.want(204, "DELETE /vhosts/$v")
	c.wantClosed(amqp.ConnectionForced, "")
	s.want(404, "DELETE /vhosts/$v")
	s.want(404, "GET /vhosts/$v")
	s.shows("/users/$u/permissions", "[]")

	s.want(201, "PUT /vhosts/$v")
	s.shows("/policies/$v", "[]")
	s.want(201, "PUT /queues/$v/q", `{"durable":true}`)
	s.wantDrained("q")
}

func TestVHostLimitsBoundQueuesAndConnections(t *testing.T) {
	s := start(t)
	s.shows("/vhost-limits/$v", "[]")
	s.want(204, "PUT /vhost-limits/$v/max-queues", `{"value":1}`)
	s.want(204, "PUT /vhost-limits/$v/max-connections", `{"value":1}`)
	s.want(400, "PUT /vhost-limits/$v/max-nonsense", `{"value":1}`)
	s.shows("/vhost-limits/$v", `[{"vhost":"$v","value":{"max-queues":1,"max-connections":1}}]`)
	s.shows("/parameters/vhost-limits/$v/limits", `{"value":{"max-queues":1,"max-connections":1}}`)

	c := s.connect()
	_, err := c.QueueDeclare("first", true, false, false, false, nil)
	must(t, err)
	_, err = c.QueueDeclare("second", true, false, false, false, nil)
	wantRefusal(t, err, amqp.PreconditionFailed, "queue limit")
	s.shows("/vhosts/$v/connections", "[{}]")
	_, err = s.dial()
	wantRefusal(t, err, amqp.NotAllowed, "connection limit (1) is reached")

	s.want(204, "PUT /vhost-limits/$v/max-connections", `{"value":-1}`)
	s.connect()
	s.want(400, "PUT /queues/$v/second").says("queue limit")
	s.want(204, "DELETE /vhost-limits/$v/max-queues")
	s.want(201, "PUT /queues/$v/second")
}

func TestTheAPIWorksInAVHostThatTakesNoConnections(t *testing.T) {
	s := startKancil(t, "RabbitMQ's API opens a connection of its own")
	s.want(204, "PUT /vhost-limits/$v/max-connections", `{"value":0}`)
	s.want(201, "PUT /queues/$v/q")
	s.publish("amq.default", "q", "in")
	s.wantDrained("q", "in")
}
