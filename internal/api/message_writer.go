package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/shard"
)

type message struct {
	Exchange     string              `json:"exchange"`
	RoutingKey   string              `json:"routing_key"`
	Redelivered  bool                `json:"redelivered"`
	MessageCount int                 `json:"message_count" doc:"The ready messages that are left."`
	Properties   amqpjson.Properties `json:"properties"`
	PayloadBytes int                 `json:"payload_bytes" doc:"The size of the whole body, even if it is truncated."`
	Encoding     string              `json:"payload_encoding" enum:"string,base64"`
	Payload      string              `json:"payload"` // last and empty, for the writer to fill
}

type peekedMessage struct {
	State       string    `json:"state" enum:"ready,unacknowledged,waiting"`
	DueAt       time.Time `json:"due_at,omitzero" doc:"When a waiting message will be ready."`
	PublishedAt time.Time `json:"published_at" doc:"When the broker got it."`
	Offset      *uint64   `json:"offset,omitempty" doc:"Only in a stream."`
	message
}

var stateNames = [...]string{shard.Ready: "ready", shard.Unacknowledged: "unacknowledged", shard.Waiting: "waiting"}

// A messageWriter streams an array of messages, so that no body is held whole.
type messageWriter struct {
	call     *call
	out      *encoder
	base64   bool // even for text
	bytesMax int
	count    int
}

func newMessageWriter(c *call, encoding string, bytesMax int) *messageWriter {
	w := &messageWriter{call: c, out: newEncoder(), base64: encoding == "base64", bytesMax: bytesMax}
	w.out.WriteByte('[')
	return w
}

func (w *messageWriter) writeTaken(m *broker.Shown) error {
	var item message
	return w.write(m, &item, reflect.ValueOf(&item))
}

func (w *messageWriter) writePeeked(m *broker.Shown) error {
	item := peekedMessage{State: stateNames[m.State], DueAt: m.DueAt.UTC(), PublishedAt: m.PublishedAt.UTC(), Offset: m.Offset}
	return w.write(m, &item.message, reflect.ValueOf(&item))
}

// write fills in head, which is item or the end of it, and writes item with the body.
func (w *messageWriter) write(m *broker.Shown, head *message, item reflect.Value) error {
	*head = message{string(m.Exchange), string(m.RoutingKey), m.Redelivered, m.Left, m.Properties, m.BodySize, "base64", ""}
	if !w.base64 {
		var check textCheck
		if err := m.WriteBody(&check, w.bytesMax); err == nil && len(check.pending) == 0 {
			head.Encoding = "string"
		} else if err != nil && !errors.Is(err, errNotText) {
			return err
		}
	}
	if w.count++; w.count > 1 {
		w.out.WriteByte(',')
	}
	if w.out.encode(item, nil); w.out.err != nil {
		return w.out.err
	}
	const end = `"}`
	w.out.Truncate(w.out.Len() - len(end))
	var err error
	if head.Encoding == "string" {
		err = m.WriteBody(w, w.bytesMax)
	} else {
		encoded := base64.NewEncoder(base64.StdEncoding, w)
		err = errors.Join(m.WriteBody(encoded, w.bytesMax), encoded.Close())
	}
	if w.out.WriteString(end); err != nil {
		return err
	}
	return w.spill()
}

// Write adds to a JSON string. It may be given text that is cut anywhere,
// since only ASCII needs escapes.
func (w *messageWriter) Write(p []byte) (int, error) {
	for _, b := range p {
		switch {
		case b == '"' || b == '\\':
			w.out.Write([]byte{'\\', b})
		case b == '\n':
			w.out.WriteString(`\n`)
		case b < ' ':
			fmt.Fprintf(w.out, `\u%04x`, b)
		default:
			w.out.WriteByte(b)
		}
	}
	return len(p), w.spill()
}

func (w *messageWriter) spill() error {
	if w.out.Len() < streamBytes {
		return nil
	}
	return w.out.sendTo(w.call)
}

// flush hands all that has been written to the socket.
func (w *messageWriter) flush() error {
	if err := errors.Join(w.call.request.Context().Err(), w.out.sendTo(w.call)); err != nil {
		return err
	}
	if err := http.NewResponseController(w.call.response).Flush(); err != nil {
		return errors.Join(errClientGone, err)
	}
	return nil
}

// close ends the array, unless there is an error to pass on.
func (w *messageWriter) close(err error) error {
	if err != nil {
		return err
	}
	w.out.WriteByte(']')
	return w.out.sendTo(w.call)
}

var errNotText = errors.New("not UTF-8")

// A textCheck takes bytes for as long as they are UTF-8.
type textCheck struct{ pending []byte } // the start of a character that a write has cut

func (t *textCheck) Write(p []byte) (int, error) {
	text := p
	if len(t.pending) > 0 {
		text = append(t.pending, p...) //nolint:gocritic // pending is replaced below
	}
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if !utf8.FullRune(text[i:]) {
			end = i
		}
	}
	if !utf8.Valid(text[:end]) {
		return 0, errNotText
	}
	t.pending = append([]byte(nil), text[end:]...)
	return len(p), nil
}
