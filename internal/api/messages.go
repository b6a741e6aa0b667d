package api

import (
	"encoding/base64"
	"errors"
	"math"
	"net/http"
	"reflect"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

type publication struct {
	RoutingKey string              `json:"routing_key" required:"true"`
	Properties amqpjson.Properties `json:"properties"`
	Payload    string              `json:"payload" required:"true"`
	Encoding   string              `json:"payload_encoding" required:"true" enum:"string,base64"`
}

// bytesMax leaves room for base64, or for a fair number of escapes. Decoding takes
// several times the size, which must fit the memory budget.
func (publication) bytesMax(c *call) (int64, error) {
	err := c.inSession(func(s *broker.Session) error {
		return asChannelError(s.AllowExchange(catalog.Write, c.exchangeName("exchange")))
	})
	return min(2*c.options.MaxMessageBytes, c.options.MemoryBytes/16) + bodyBytesMax, err
}

// asChannelError is for publishing alone, where RabbitMQ passes on the channel's closing, as a 400.
func asChannelError(err error) error {
	for _, code := range []wire.ReplyCode{wire.AccessRefused, wire.PreconditionFailed} {
		if hasCode(err, code) {
			return badRequest("%d %v", code, err)
		}
	}
	return err
}

type published struct {
	Routed bool `json:"routed" doc:"Whether it reached a queue."`
}

func (c *call) publish(p publication) (answer published, err error) {
	m := broker.Message{Exchange: []byte(c.exchangeName("exchange")), RoutingKey: []byte(p.RoutingKey), Mandatory: true}
	if p.Encoding == "string" {
		m.Body = []byte(p.Payload)
	} else if m.Body, err = base64.StdEncoding.DecodeString(p.Payload); err != nil {
		return answer, badRequest(`"payload": %v`, err)
	}
	if err := m.Properties.Parse(p.Properties); err != nil {
		return answer, err
	}
	err = c.inSession(func(s *broker.Session) (err error) {
		answer.Routed, err = c.publishUnlessDown(s, m)
		return asChannelError(err)
	})
	return answer, err
}

// getCountMax bounds what one get holds unsettled. A larger count is cut to it
// and not refused, since scripts ask for "all" with a huge one.
const getCountMax = 100_000

type getRequest struct {
	Count    looseInt  `json:"count" required:"true" doc:"At most 100000 are returned."`
	AckMode  string    `json:"ackmode" required:"true" enum:"ack_requeue_true,ack_requeue_false,reject_requeue_true,reject_requeue_false"`
	Encoding string    `json:"encoding" required:"true" enum:"auto,base64" doc:"auto gives UTF-8 as a string, and all else in base64."`
	Truncate *looseInt `json:"truncate,omitempty" doc:"The most bytes of each body to return."`
}

// outcomes has Released for both requeues: a look is not a failed delivery.
var outcomes = map[string]shard.Outcome{
	"ack_requeue_true": shard.Released, "reject_requeue_true": shard.Released,
	"ack_requeue_false": shard.Accepted, "reject_requeue_false": shard.Rejected,
}

var getMessages = withBody([]int{http.StatusOK}, reflect.TypeFor[[]message](), func(c *call, r getRequest) error {
	w := newMessageWriter(c, r.Encoding, math.MaxInt)
	if r.Truncate != nil {
		w.bytesMax = int(min(*r.Truncate, math.MaxInt))
	}
	if r.Count < 0 || w.bytesMax < 0 {
		return badRequest("count and truncate cannot be negative")
	}
	// The messages are settled once they are sent, and the array is closed after
	// that, so that the client's next request finds them settled.
	return w.close(c.inSession(func(s *broker.Session) error {
		return s.Take(c.path["queue"], int(min(r.Count, getCountMax)), outcomes[r.AckMode], w.writeTaken, w.flush)
	}))
})

const (
	peekCountDefault = 10
	peekCountMax     = 1000
)

var peekMessages = endpoint{
	response: reflect.TypeFor[[]peekedMessage](),
	statuses: []int{http.StatusOK},
	query: []queryParameter{
		{"offset", "string", "Where to start in a stream: an offset, first, last, next, an age such as 1h, or an RFC 3339 time."},
		{"time", "string", "In place of offset, an RFC 3339 time or an age."},
		{"skip", "integer", "The messages to pass over."},
		{"count", "integer", "The most to return: 10 unless given, and at most 1000."},
		{"encoding", "string", "auto, which gives UTF-8 as a string, or base64."},
		{"truncate", "integer", "The most bytes of each body to return."},
	},
	serve: func(c *call) error {
		skip, badSkip := intParameter(c.query, "skip", 0)
		count, badCount := intParameter(c.query, "count", peekCountDefault)
		truncate, badTruncate := intParameter(c.query, "truncate", math.MaxInt)
		from, badFrom := c.peekStart()
		encoding := c.query.Get("encoding")
		switch err := errors.Join(badSkip, badCount, badTruncate, badFrom); {
		case err != nil:
			return err
		case min(skip, count, truncate) < 0 || count > peekCountMax:
			return badRequest("skip, count and truncate cannot be negative, and count is at most %d", peekCountMax)
		case encoding != "" && encoding != "auto" && encoding != "base64":
			return badRequest("encoding: want auto or base64")
		}
		w := newMessageWriter(c, encoding, truncate)
		return w.close(c.inSession(func(s *broker.Session) error {
			if from != nil {
				return s.PeekStream(c.path["queue"], *from, skip, count, w.writePeeked)
			}
			return s.Peek(c.path["queue"], skip, count, w.writePeeked)
		}))
	},
}

// peekStart returns the position in a stream that the query names, or nil.
func (c *call) peekStart() (*settings.Position, error) {
	name, parse := "offset", settings.ParsePosition
	switch offset, time := c.query.Has("offset"), c.query.Has("time"); {
	case offset && time:
		return nil, badRequest("give either offset or time")
	case time:
		name, parse = "time", settings.ParseTime
	case !offset:
		return nil, nil
	}
	from, err := parse(c.query.Get(name))
	if err != nil {
		return nil, badRequest("%s: %v", name, err)
	}
	return &from, nil
}
