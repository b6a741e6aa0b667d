package amqp

import (
	"slices"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
)

func sampleScripts() []script {
	number := func(t wire.Table, name string, n int64) wire.Table { return t.Append(name, wire.Int(n)) }
	rules := wire.Table{}.Append("x-dead-letter-exchange", wire.String("amq.fanout")).Append("x-message-deduplication", wire.Bool(true))
	for _, name := range []string{"x-max-length", "x-max-priority", "x-delivery-limit", "x-delayed-retry-min"} {
		rules = number(rules, name, 2)
	}
	rules = number(number(rules, "x-message-ttl", 900), "x-consumer-timeout", 500)
	copies := wire.Table{}.Append("BCC", wire.Array(wire.String("q"))).Append("x-deduplication-header", wire.String("k"))
	declare := func(arguments wire.Table) script {
		return script(nil).on(1, &wire.QueueDeclare{Queue: "q", Durable: true, Arguments: arguments}, &wire.QueueBind{Queue: "q", Exchange: "amq.fanout"})
	}
	return []script{
		declare(nil).on(1, &wire.ConfirmSelect{}, &wire.BasicQos{PrefetchCount: 1}, &wire.BasicConsume{Queue: "q", ConsumerTag: "c"}).
			publish("", "q", nil, "one").publish("", "nobody", nil, "").publish("amq.fanout", "", copies, "two").
			on(1, &wire.ChannelFlow{Active: true}, &wire.BasicAck{DeliveryTag: 1}, &wire.BasicRecover{Requeue: true}, &wire.BasicCancel{ConsumerTag: "c"}).
			on(1, &wire.QueuePurge{Queue: "q"}, &wire.QueueDelete{Queue: "q"}, &wire.ChannelClose{}).on(0, &wire.ConnectionClose{}),
		declare(rules).publish("", "q", copies, "one").publish("", "q", nil, "two").
			on(1, &wire.BasicGet{Queue: "q"}, &wire.BasicNack{DeliveryTag: 1, Requeue: true}, &wire.BasicGet{Queue: "q"}, &wire.BasicReject{DeliveryTag: 2}).
			on(1, &wire.BasicConsume{Queue: "q"}),
		declare(nil).on(1, &wire.TxSelect{}).publish("", "q", nil, "one").on(1, &wire.TxCommit{}, &wire.BasicGet{Queue: "q"}, &wire.BasicAck{Multiple: true}).
			publish("", "q", copies, "two").on(1, &wire.TxRollback{}),
		declare(nil).on(1,
			&wire.ExchangeDeclare{Exchange: "d", Type: "x-delayed-message", Arguments: wire.Table{}.Append("x-delayed-type", wire.String("topic"))},
			&wire.ExchangeDeclare{Exchange: "o", Type: "x-message-deduplication", Arguments: number(nil, "x-cache-size", 2)},
			&wire.ExchangeBind{Source: "d", Destination: "o", RoutingKey: "#"}, &wire.QueueBind{Queue: "q", Exchange: "o"}).
			publish("d", "a.b", number(copies, "x-delay", 100), "one").publish("o", "", copies, "two").on(1, &wire.ExchangeDelete{Exchange: "o"}),
		script(nil).on(2, &wire.ChannelOpen{}, &wire.QueueDeclare{Exclusive: true, AutoDelete: true}, &wire.BasicConsume{Exclusive: true}).
			on(1, &wire.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true}, &wire.BasicGet{Queue: "nonesuch"}, &wire.ChannelCloseOk{}),
	}
}

// Whatever a client sends, the server answers in valid frames, lets go of the
// connection, serves the next client and stops cleanly.
func FuzzConnection(f *testing.F) {
	for _, frames := range sampleScripts() {
		f.Add(true, []byte(frames))
	}
	f.Add(false, []byte(opening()))
	f.Fuzz(func(t *testing.T, opened bool, frames []byte) {
		if opened {
			frames = slices.Concat(opening(), frames)
		}
		withServer(t, func(t *testing.T, s *Server) {
			for _, method := range converse(t, s, nil, withHeader(frames)) {
				if closing, ok := method.(*wire.ConnectionClose); ok && closing.ReplyCode == wire.InternalError {
					t.Errorf("the server closed with %+v", closing)
				}
			}
			next := opening().on(1, &wire.QueueDeclare{Queue: "the next client's"}).
				publish("", "the next client's", nil, "ping").on(1, &wire.BasicGet{Queue: "the next client's"})
			if methods := converse(t, s, nil, withHeader(next)); methods[len(methods)-1].ID() != wire.IDBasicGetOk {
				t.Errorf("the next client was last sent %+v", methods[len(methods)-1])
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if len(s.connections) > 0 {
				t.Errorf("%d connections outlive their clients", len(s.connections))
			}
		})
	})
}
