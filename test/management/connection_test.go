package management

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestConnectionsChannelsAndConsumersAreShown(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	c := s.addUser("").connect()
	must(t, c.Qos(2, 0, false))
	c.publish("", "q", "1", "2", "3")
	deliveries := c.consume("q")
	receive(t, deliveries)
	receive(t, deliveries)

	name, channelName := c.name(), c.name()+" (1)"
	connection := `{"name":"` + name + `","vhost":"$v","user":"$u","state":"running","type":"network","protocol":"AMQP 0-9-1","channels":1,
		"auth_mechanism":"PLAIN","ssl":false,"peer_host":"127.0.0.1","host":"127.0.0.1","frame_max":131072,
		"user_provided_name":"tester","client_properties":{"connection_name":"tester"}}`
	channel := `{"name":"` + channelName + `","number":1,"vhost":"$v","user":"$u","confirm":true,"transactional":false,"prefetch_count":2,
		"consumer_count":1,"messages_unacknowledged":2,"messages_unconfirmed":0,"connection_details":{"name":"` + name + `"}}`
	consumer := `{"consumer_tag":"the-tag","queue":{"name":"q","vhost":"$v"},"ack_required":true,"exclusive":false,"prefetch_count":2,"active":true,
		"activity_status":"up","arguments":{},"channel_details":{"name":"` + channelName + `","connection_name":"` + name + `","number":1,"user":"$u"}}`
	s.comesToShow("/channels/"+escape(channelName), channel)
	s.shows("/connections/"+escape(name), connection)
	s.shows("/vhosts/$v/connections", "["+connection+"]")
	s.shows("/connections/username/$u", `[{"name":"`+name+`","user":"$u","vhost":"$v"}]`)
	s.shows("/channels/"+escape(channelName), `{"consumer_details":[`+consumer+`]}`)
	s.shows("/connections/"+escape(name)+"/channels", "["+channel+"]")
	s.shows("/vhosts/$v/channels", "["+channel+"]")
	s.shows("/consumers/$v", "["+consumer+"]")
	s.shows("/queues/$v/q", `{"consumers":1,"messages":3,"messages_ready":1,"messages_unacknowledged":2,"consumer_details":[`+consumer+`]}`)

	must(t, c.connection.Close())
	s.comesToShow("/vhosts/$v/connections", "[]")
	s.comesToShow("/consumers/$v", "[]")
	s.want(404, "GET /channels/"+escape(channelName))
}

func TestClosingAConnectionTellsItsClientWhy(t *testing.T) {
	s := start(t)
	user := s.addUser("")
	first, second, third := user.connect(), user.connect(), user.connect()
	s.shows("/vhosts/$v/connections", "[{},{},{}]")
	s.want(204, "DELETE /connections/"+escape(first.name()))
	first.wantClosed(amqp.ConnectionForced, "Closed via management plugin")
	s.withHeader("X-Reason", "maintenance").want(204, "DELETE /connections/"+escape(second.name()))
	second.wantClosed(amqp.ConnectionForced, "maintenance")
	s.want(204, "DELETE /connections/username/$u")
	third.wantClosed(amqp.ConnectionForced, "")
	s.want(404, "DELETE /connections/missing")
}

func TestUsersSeeOnlyTheirOwnConnectionsUnlessTheyMonitor(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	user := s.addUser("management")
	own, other := user.connect(), s.connect()
	own.consume("q")
	other.consume("q")
	s.shows("/vhosts/$v/channels", "[{},{}]")
	s.shows("/consumers/$v", "[{},{}]")

	user.shows("/connections", `[{"user":"$u"}]`)
	user.shows("/channels", `[{"user":"$u"}]`)
	user.shows("/consumers", `[{"channel_details":{"user":"$u"}}]`)
	user.want(401, "GET /connections/"+escape(other.name()))
	user.want(401, "GET /connections/"+escape(other.name())+"/channels")
	user.want(401, "GET /channels/"+escape(other.name()+" (1)"))
	user.want(401, "GET /connections/username/guest")
	user.want(401, "DELETE /connections/"+escape(other.name()))

	s.want(204, "PUT /users/$u", `{"password":"`+testPassword+`","tags":"monitoring"}`)
	user.want(200, "GET /connections/"+escape(other.name()))
	user.want(401, "DELETE /connections/"+escape(other.name()))
	user.want(401, "DELETE /connections/username/guest")
	user.want(204, "DELETE /connections/"+escape(own.name()))
	own.wantClosed(amqp.ConnectionForced, "")
	other.publish("", "q", "still open")
}

func TestMessagesAreCountedWhereTheyPass(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.want(201, "POST /bindings/$v/e/amq.direct/q/q", `{"routing_key":"k"}`)
	c := s.connect()
	c.publish("amq.direct", "k", "one", "two", "three")
	c.publish("amq.direct", "nowhere", "lost")
	s.shows("/queues/$v/q", `{"messages":3,"messages_ready":3,"message_bytes":11,"message_stats":{"publish":3}}`)
	s.shows("/exchanges/$v/amq.direct", `{"message_stats":{"publish_in":4,"publish_out":3}}`)

	_, _, err := c.Get("q", true)
	must(t, err)
	deliveries := c.consume("q")
	must(t, receive(t, deliveries).Ack(false))
	must(t, receive(t, deliveries).Reject(true))
	must(t, receive(t, deliveries).Ack(false))
	const consumed = `"deliver":3,"get_no_ack":1,"deliver_get":4,"redeliver":1,"ack":2`
	s.comesToShow("/queues/$v/q", `{"messages":0,"message_bytes":0,"message_stats":{`+consumed+`}}`)
	s.comesToShow("/vhosts/$v", `{"messages":0,"message_stats":{"publish":4,"confirm":4,"drop_unroutable":1,`+consumed+`}}`)
	s.comesToShow("/channels/"+escape(c.name()+" (1)"), `{"message_stats":{"publish":4,"confirm":4,`+consumed+`}}`)
}

func TestUtilisationFallsWhileMessagesWaitForAConsumer(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q", `{"arguments":{"x-single-active-consumer":true}}`)
	s.shows("/queues/$v/q", `{"consumer_utilisation":0}`)
	c := s.connect()
	must(t, c.Qos(1, 0, false))
	c.consume("q")
	_, err := c.Consume("q", "the-understudy", false, false, false, false, nil)
	must(t, err)
	s.shows("/consumers/$v?sort=consumer_tag", `[{"active":true,"activity_status":"single_active"},{"active":false,"activity_status":"waiting"}]`)
	c.publish("", "q", "held", "waits")
	harness.Eventually(t, func() error {
		q := decode[struct {
			Utilisation float64 `json:"consumer_utilisation"`
		}](s.want(200, "GET /queues/$v/q"))
		if q.Utilisation <= 0 || q.Utilisation > 0.9 {
			return fmt.Errorf("the utilisation is %v", q.Utilisation)
		}
		return nil
	})
}

func TestRatesAndHistoryFollowTraffic(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	c := s.connect()
	type details struct {
		Rate    float64
		Samples []struct{ Sample, Timestamp int64 }
	}
	harness.Eventually(t, func() error {
		c.publish("", "q", "more")
		r := s.want(200, "GET /queues/$v/q?msg_rates_age=60&msg_rates_incr=5&lengths_age=60&lengths_incr=5")
		q := decode[struct {
			Lengths details `json:"messages_details"`
			Stats   struct {
				Publish details `json:"publish_details"`
			} `json:"message_stats"`
		}](r)
		for _, d := range []details{q.Lengths, q.Stats.Publish} {
			if d.Rate <= 0 || len(d.Samples) < 2 || d.Samples[0].Sample <= d.Samples[1].Sample || d.Samples[0].Timestamp <= d.Samples[1].Timestamp {
				return fmt.Errorf("want rising samples, the latest first, in %s", r.body)
			}
		}
		return nil
	})
	s.want(400, "GET /queues/$v/q?lengths_age=1000000&lengths_incr=1")
}
