package protocol

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

// A refusal is a series of requests on one channel, and how the broker answers
// the last: in the form of raw.Conn.Refusal, to the letter, because applications
// match on reply texts.
type refusal struct {
	name     string
	want     string
	requests []wire.Method
}

func refuse(name, want string, requests ...wire.Method) refusal {
	return refusal{name: name, want: want, requests: requests}
}

// runRefusals gives each case a new connection. The cases may use the names of
// one queue and one exchange, which do not exist when a case starts, and which
// the expected texts call 'q' and 'x'.
func runRefusals(t *testing.T, cases func(q, x string) []refusal) {
	t.Helper()
	b := start(t)
	for i, test := range cases("q", "x") {
		t.Run(test.name, func(t *testing.T) {
			q, x := harness.Name("q"), harness.Name("x")
			c := connectRaw(t, b)
			c.Send(1, cases(q, x)[i].requests...)
			equal(t, "refusal", strings.NewReplacer(q, "q", x, "x").Replace(c.Refusal()), test.want)
		})
	}
}

func declareQueue(name string, args wire.Table) *wire.QueueDeclare {
	return &wire.QueueDeclare{Queue: name, Durable: true, Arguments: args}
}

func declareExchange(name, kind string, args wire.Table) *wire.ExchangeDeclare {
	return &wire.ExchangeDeclare{Exchange: name, Type: kind, Arguments: args}
}

func textField(name, text string) wire.Table { return field(name, wire.String(text)) }

func intField(name string, n int64) wire.Table { return field(name, wire.Int(n)) }

func TestRedeclaringAQueueDifferentlyIsRefused(t *testing.T) {
	differs := func(arg, detail string) string {
		return "channel 406 50/10 PRECONDITION_FAILED - inequivalent arg '" + arg + "' for queue 'q' in vhost '/': " + detail
	}
	runRefusals(t, func(q, _ string) []refusal {
		plain := declareQueue(q, nil)
		ttl := func(ms int64) wire.Method { return declareQueue(q, intField("x-message-ttl", ms)) }
		quorum := declareQueue(q, textField("x-queue-type", "quorum"))
		return []refusal{
			refuse("durable", differs("durable", "received 'false' but current is 'true'"), plain, &wire.QueueDeclare{Queue: q}),
			refuse("auto-delete", differs("auto_delete", "received 'true' but current is 'false'"),
				plain, &wire.QueueDeclare{Queue: q, Durable: true, AutoDelete: true}),
			refuse("now exclusive", "channel 405 50/10 "+lockedText("q"), plain, &wire.QueueDeclare{Queue: q, Durable: true, Exclusive: true}),
			refuse("no longer exclusive", "channel 405 50/10 "+lockedText("q"),
				&wire.QueueDeclare{Queue: q, Exclusive: true}, &wire.QueueDeclare{Queue: q}),
			refuse("changed argument", differs("x-message-ttl", "received '2' but current is '1'"), ttl(1), ttl(2)),
			refuse("missing argument", differs("x-message-ttl", "received none but current is the value '1' of type 'long'"), ttl(1), plain),
			refuse("added argument", differs("x-dead-letter-exchange", "received the value 'd' of type 'longstr' but current is none"),
				plain, declareQueue(q, textField("x-dead-letter-exchange", "d"))),
			refuse("now quorum", differs("x-queue-type", "received 'quorum' but current is 'classic'"), plain, quorum),
			refuse("no longer quorum", differs("x-queue-type", "received 'classic' but current is 'quorum'"), quorum, plain),
		}
	})
}

func TestRedeclaringAnExchangeDifferentlyIsRefused(t *testing.T) {
	differs := func(arg, detail string) string {
		return "channel 406 40/10 PRECONDITION_FAILED - inequivalent arg '" + arg + "' for exchange 'x' in vhost '/': " + detail
	}
	const nowTrue = "received 'true' but current is 'false'"
	runRefusals(t, func(_, x string) []refusal {
		plain := declareExchange(x, "direct", nil)
		alternate := func(name string) wire.Method {
			return declareExchange(x, "direct", textField("alternate-exchange", name))
		}
		return []refusal{
			refuse("type", differs("type", "received 'topic' but current is 'direct'"), plain, declareExchange(x, "topic", nil)),
			refuse("durable", differs("durable", nowTrue), plain, &wire.ExchangeDeclare{Exchange: x, Type: "direct", Durable: true}),
			refuse("auto-delete", differs("auto_delete", nowTrue), plain, &wire.ExchangeDeclare{Exchange: x, Type: "direct", AutoDelete: true}),
			refuse("internal", differs("internal", nowTrue), plain, &wire.ExchangeDeclare{Exchange: x, Type: "direct", Internal: true}),
			refuse("changed alternate", differs("alternate-exchange", "received 'b' but current is 'a'"), alternate("a"), alternate("b")),
			refuse("added alternate", differs("alternate-exchange", "received the value 'a' of type 'longstr' but current is none"),
				plain, alternate("a")),
			refuse("missing alternate", differs("alternate-exchange", "received none but current is the value 'a' of type 'longstr'"),
				alternate("a"), plain),
		}
	})
}

func TestBadQueueArgumentIsRefusedByName(t *testing.T) {
	runRefusals(t, func(q, _ string) []refusal {
		bad := func(arg string, value wire.Value, detail string) refusal {
			return refuse(fmt.Sprint(arg, "=", value),
				"channel 406 50/10 PRECONDITION_FAILED - invalid arg '"+arg+"' for queue 'q' in vhost '/': "+detail,
				declareQueue(q, field(arg, value)))
		}
		return []refusal{
			bad("x-queue-type", wire.String("foo"), `"unsupported queue type 'foo'"`),
			bad("x-queue-type", wire.Int(1), "{unacceptable_type,long}"),
			bad("x-queue-mode", wire.String("foo"), `"unsupported queue mode 'foo'"`),
			bad("x-message-ttl", wire.String("1"), `"expected integer, got longstr"`),
			bad("x-message-ttl", wire.Float(1.5), `"expected integer, got double"`),
			bad("x-message-ttl", wire.Int(-1), "{value_negative,-1}"),
			bad("x-message-ttl", wire.Int(315360000001), "{value_too_large,315360000001}"),
			bad("x-expires", wire.Int(0), "{value_zero,0}"),
			bad("x-max-length", wire.Int(-1), "{value_negative,-1}"),
			bad("x-max-length-bytes", wire.Int(-1), "{value_negative,-1}"),
			bad("x-max-priority", wire.Int(256), "{max_value_exceeded,256}"),
			bad("x-overflow", wire.String("foo"), "invalid_overflow"),
			bad("x-dead-letter-routing-key", wire.String("k"), "routing_key_but_no_dlx_defined"),
		}
	})
}

func TestBadExchangeOrBindingIsRefused(t *testing.T) {
	const declaring, binding = "channel 406 40/10 PRECONDITION_FAILED - ", "channel 406 50/20 PRECONDITION_FAILED - "
	runRefusals(t, func(q, x string) []refusal {
		queue, ring := declareQueue(q, nil), declareExchange(x, "x-consistent-hash", nil)
		return []refusal{
			refuse("unknown type", declaring+"unknown exchange type 'nonesuch'", declareExchange(x, "nonesuch", nil)),
			refuse("alternate is a number", declaring+"invalid type 'long' for arg 'alternate-exchange' in exchange 'x' in vhost '/'",
				declareExchange(x, "direct", intField("alternate-exchange", 1))),
			refuse("two things to hash", declaring+"hash-header and hash-property are mutually exclusive",
				declareExchange(x, "x-consistent-hash", textField("hash-header", "h").Append("hash-property", wire.String("message_id")))),
			refuse("unknown property to hash", declaring+"Unsupported property: foo",
				declareExchange(x, "x-consistent-hash", textField("hash-property", "foo"))),
			refuse("weight is a word", binding+`The binding key must be an integer: <<"abc">>`,
				queue, ring, &wire.QueueBind{Queue: q, Exchange: x, RoutingKey: "abc"}),
			refuse("weight is zero", binding+"The binding key must be greater than 0",
				queue, ring, &wire.QueueBind{Queue: q, Exchange: x, RoutingKey: "0"}),
			refuse("unknown x-match", binding+`Invalid x-match field value <<"some">>; expected all, any, all-with-x, or any-with-x`,
				queue, &wire.QueueBind{Queue: q, Exchange: "amq.headers", Arguments: textField("x-match", "some")}),
			refuse("x-match is a number", binding+"Invalid x-match field type long (value 1); expected longstr",
				queue, &wire.QueueBind{Queue: q, Exchange: "amq.headers", Arguments: intField("x-match", 1)}),
		}
	})
}

func TestMissingThingsAreNotFound(t *testing.T) {
	const noQueue, noExchange = " NOT_FOUND - no queue 'q' in vhost '/'", " NOT_FOUND - no exchange 'x' in vhost '/'"
	runRefusals(t, func(q, x string) []refusal {
		return []refusal{
			refuse("passive queue", "channel 404 50/10"+noQueue, &wire.QueueDeclare{Queue: q, Passive: true}),
			refuse("passive exchange", "channel 404 40/10"+noExchange, &wire.ExchangeDeclare{Exchange: x, Passive: true}),
			refuse("bind a queue", "channel 404 50/20"+noQueue, &wire.QueueBind{Queue: q, Exchange: "amq.direct"}),
			refuse("bind to an exchange", "channel 404 50/20"+noExchange, declareQueue(q, nil), &wire.QueueBind{Queue: q, Exchange: x}),
			refuse("bind a source", "channel 404 40/30"+noExchange, &wire.ExchangeBind{Source: x, Destination: "amq.direct"}),
			refuse("bind a destination", "channel 404 40/30"+noExchange, &wire.ExchangeBind{Source: "amq.direct", Destination: x}),
			refuse("purge", "channel 404 50/30"+noQueue, &wire.QueuePurge{Queue: q}),
			refuse("get", "channel 404 60/70"+noQueue, &wire.BasicGet{Queue: q}),
			refuse("consume", "channel 404 60/20"+noQueue, &wire.BasicConsume{Queue: q}),
			refuse("last declared queue", "channel 404 60/70 NOT_FOUND - no previously declared queue", &wire.BasicGet{}),
		}
	})
}

func TestReservedNamesAreRefused(t *testing.T) {
	const onDefault = " ACCESS_REFUSED - operation not permitted on the default exchange"
	runRefusals(t, func(q, _ string) []refusal {
		queue := declareQueue(q, nil)
		return []refusal{
			refuse("new queue", "channel 403 50/10 ACCESS_REFUSED - queue name 'amq.mine' contains reserved prefix 'amq.*'",
				declareQueue("amq.mine", nil)),
			refuse("new exchange", "channel 403 40/10 ACCESS_REFUSED - exchange name 'amq.mine' contains reserved prefix 'amq.*'",
				declareExchange("amq.mine", "direct", nil)),
			refuse("delete a built-in exchange",
				"channel 403 40/20 ACCESS_REFUSED - deletion of system exchange 'amq.direct' in vhost '/' not allowed",
				&wire.ExchangeDelete{Exchange: "amq.direct"}),
			refuse("delete a missing exchange",
				"channel 403 40/20 ACCESS_REFUSED - deletion of system exchange 'amq.mine' in vhost '/' not allowed",
				&wire.ExchangeDelete{Exchange: "amq.mine"}),
			refuse("declare default", "channel 403 40/10"+onDefault, declareExchange("", "direct", nil)),
			refuse("passive default", "channel 403 40/10"+onDefault, &wire.ExchangeDeclare{Passive: true}),
			refuse("delete default", "channel 403 40/20"+onDefault, &wire.ExchangeDelete{}),
			refuse("bind a queue to default", "channel 403 50/20"+onDefault, queue, &wire.QueueBind{Queue: q, RoutingKey: "k"}),
			refuse("unbind a queue from default", "channel 403 50/50"+onDefault, queue, &wire.QueueUnbind{Queue: q, RoutingKey: q}),
			refuse("default as source", "channel 403 40/30"+onDefault, &wire.ExchangeBind{Destination: "amq.direct"}),
			refuse("default as destination", "channel 403 40/30"+onDefault, &wire.ExchangeBind{Source: "amq.direct"}),
		}
	})
}

func TestConflictsAreRefused(t *testing.T) {
	const exclusiveUse = "channel 403 60/20 ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use"
	runRefusals(t, func(q, x string) []refusal {
		queue, tagged := declareQueue(q, nil), &wire.BasicConsume{Queue: q, ConsumerTag: "t"}
		shared, exclusive := &wire.BasicConsume{Queue: q}, &wire.BasicConsume{Queue: q, Exclusive: true}
		return []refusal{
			refuse("consumer tag in use", "connection 530 60/20 NOT_ALLOWED - attempt to reuse consumer tag 't'", queue, tagged, tagged),
			refuse("exclusive consumer comes second", exclusiveUse, queue, shared, exclusive),
			refuse("exclusive consumer came first", exclusiveUse, queue, exclusive, shared),
			refuse("delete a queue in use", "channel 406 50/40 PRECONDITION_FAILED - queue 'q' in vhost '/' in use",
				queue, shared, &wire.QueueDelete{Queue: q, IfUnused: true}),
			refuse("delete an exchange in use", "channel 406 40/20 PRECONDITION_FAILED - exchange 'x' in vhost '/' in use",
				queue, declareExchange(x, "direct", nil), &wire.QueueBind{Queue: q, Exchange: x},
				&wire.ExchangeDelete{Exchange: x, IfUnused: true}),
		}
	})
}

func TestUnknownDeliveryTagIsRefused(t *testing.T) {
	const unknown = " PRECONDITION_FAILED - unknown delivery tag "
	runRefusals(t, func(_, _ string) []refusal {
		return []refusal{
			refuse("ack", "channel 406 60/80"+unknown+"7", &wire.BasicAck{DeliveryTag: 7}),
			refuse("ack multiple", "channel 406 60/80"+unknown+"7", &wire.BasicAck{DeliveryTag: 7, Multiple: true}),
			refuse("ack zero", "channel 406 60/80"+unknown+"0", &wire.BasicAck{}),
			refuse("ack in a transaction", "channel 406 60/80"+unknown+"7", &wire.TxSelect{}, &wire.BasicAck{DeliveryTag: 7}),
			refuse("nack", "channel 406 60/120"+unknown+"7", &wire.BasicNack{DeliveryTag: 7}),
			refuse("reject", "channel 406 60/90"+unknown+"7", &wire.BasicReject{DeliveryTag: 7}),
		}
	})
}

func TestTransactionMisuseIsRefused(t *testing.T) {
	runRefusals(t, func(_, _ string) []refusal {
		return []refusal{
			refuse("commit without select", "channel 406 90/20 PRECONDITION_FAILED - channel is not transactional", &wire.TxCommit{}),
			refuse("rollback without select", "channel 406 90/30 PRECONDITION_FAILED - channel is not transactional", &wire.TxRollback{}),
			refuse("after confirms", "channel 406 90/10 PRECONDITION_FAILED - cannot switch from confirm to tx mode",
				&wire.ConfirmSelect{}, &wire.TxSelect{}),
			refuse("before confirms", "channel 406 85/10 PRECONDITION_FAILED - cannot switch from tx to confirm mode",
				&wire.TxSelect{}, &wire.ConfirmSelect{}),
		}
	})
}

func TestBadMessageIsRefused(t *testing.T) {
	b := start(t)
	const failed = "channel 406 60/40 PRECONDITION_FAILED - "
	user := func(name string) []byte { return withText(wire.PropertyUserID, name) }
	expiration := func(text string) []byte { return withText(wire.PropertyExpiration, text) }
	for name, test := range map[string]struct {
		exchange   string
		properties []byte
		want       string
	}{
		"missing exchange": {"nonesuch", nil, "channel 404 60/40 NOT_FOUND - no exchange 'nonesuch' in vhost '/'"},
		"internal exchange": {
			"amq.rabbitmq.trace", nil,
			"channel 403 60/40 ACCESS_REFUSED - cannot publish to internal exchange 'amq.rabbitmq.trace' in vhost '/'",
		},
		"another user_id":       {"", user("bob"), failed + "user_id property set to 'bob' but authenticated user was 'guest'"},
		"empty user_id":         {"", user(""), failed + "user_id property set to '' but authenticated user was 'guest'"},
		"expiration is a word":  {"", expiration("abc"), failed + "invalid expiration 'abc': no_integer"},
		"empty expiration":      {"", expiration(""), failed + "invalid expiration '': no_integer"},
		"negative expiration":   {"", expiration("-1"), failed + "invalid expiration '-1': {value_negative,-1}"},
		"fractional expiration": {"", expiration("1.5"), failed + `invalid expiration '1.5': {leftover_string,".5"}`},
		"CC is a string": {
			"", withHeaders(textField("CC", "a")), failed + `invalid message: {unacceptable_type_in_header,"CC",longstr}`,
		},
		"BCC is a number": {
			"", withHeaders(intField("BCC", 1)), failed + `invalid message: {unacceptable_type_in_header,"BCC",long}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := connectRaw(t, b)
			c.Publish(1, test.exchange, "key", test.properties, []byte("body"))
			equal(t, "refusal", c.Refusal(), test.want)
		})
	}
}

func lockedText(queue string) string {
	return "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '" + queue + "' in vhost '/'. " +
		"It could be originally declared on another connection or the exclusive property value does not match " +
		"that of the original declaration."
}

func TestExclusiveQueueIsLockedToOtherConnections(t *testing.T) {
	b := start(t)
	// The name is short enough for the whole text to fit a reply.
	q := harness.Name("q")
	raw.Call[*wire.QueueDeclareOk](connectRaw(t, b), 1, &wire.QueueDeclare{Queue: q, Exclusive: true})
	for _, request := range []wire.Method{
		&wire.QueueDeclare{Queue: q, Exclusive: true},
		&wire.QueueDeclare{Queue: q, Passive: true},
		&wire.QueueBind{Queue: q, Exchange: "amq.direct"},
		&wire.QueuePurge{Queue: q},
		&wire.QueueDelete{Queue: q},
		&wire.BasicGet{Queue: q},
		&wire.BasicConsume{Queue: q},
	} {
		c, id := connectRaw(t, b), request.ID()
		c.Send(1, request)
		equal(t, "refusal", c.Refusal(), fmt.Sprintf("channel 405 %d/%d %s", id.Class(), id.Method(), lockedText(q)))
	}
}
