package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

// message is what publish sends.
type message struct {
	line       int // of the input, from 1
	exchange   string
	routingKey string
	amqp.Publishing
}

// jsonMessage is the line that consume --json writes and publish --json reads.
// Body is a string when written; when read it may be any JSON value.
type jsonMessage[Body string | json.RawMessage] struct {
	Exchange    jsonString     `json:"exchange"`
	RoutingKey  jsonString     `json:"routing_key"`
	Redelivered bool           `json:"redelivered"`
	Properties  jsonProperties `json:"properties"`
	Headers     jsonTable      `json:"headers,omitempty"`
	Body        *Body          `json:"body,omitempty"`
	BodyBase64  []byte         `json:"body_base64,omitempty"`
}

type jsonProperties struct {
	ContentType     jsonString `json:"content_type,omitempty"`
	ContentEncoding jsonString `json:"content_encoding,omitempty"`
	DeliveryMode    uint8      `json:"delivery_mode"` // always written, because absent reads as persistent
	Priority        uint8      `json:"priority,omitempty"`
	CorrelationID   jsonString `json:"correlation_id,omitempty"`
	ReplyTo         jsonString `json:"reply_to,omitempty"`
	Expiration      jsonString `json:"expiration,omitempty"`
	MessageID       jsonString `json:"message_id,omitempty"`
	Timestamp       *int64     `json:"timestamp,omitempty"` // Unix seconds
	Type            jsonString `json:"type,omitempty"`
	UserID          jsonString `json:"user_id,omitempty"`
	AppID           jsonString `json:"app_id,omitempty"`
}

func deliveryToJSON(d *amqp.Delivery) jsonMessage[string] {
	m := jsonMessage[string]{
		Exchange:    jsonString(d.Exchange),
		RoutingKey:  jsonString(d.RoutingKey),
		Redelivered: d.Redelivered,
		Headers:     jsonTable(d.Headers),
		Properties: jsonProperties{
			ContentType:     jsonString(d.ContentType),
			ContentEncoding: jsonString(d.ContentEncoding),
			DeliveryMode:    d.DeliveryMode,
			Priority:        d.Priority,
			CorrelationID:   jsonString(d.CorrelationId),
			ReplyTo:         jsonString(d.ReplyTo),
			Expiration:      jsonString(d.Expiration),
			MessageID:       jsonString(d.MessageId),
			Type:            jsonString(d.Type),
			UserID:          jsonString(d.UserId),
			AppID:           jsonString(d.AppId),
		},
	}
	if !d.Timestamp.IsZero() {
		m.Properties.Timestamp = new(d.Timestamp.Unix())
	}
	if isText(d.Body) {
		m.Body = new(string(d.Body))
	} else {
		m.BodyBase64 = d.Body
	}
	return m
}

// isText excludes control characters, whose escapes take six bytes each.
func isText(body []byte) bool {
	return utf8.Valid(body) && !bytes.ContainsFunc(body, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r'
	})
}

func messageFromJSON(line []byte) (message, error) {
	if !utf8.Valid(line) { // the decoder would replace such bytes without a word
		return message{}, errors.New("this is not UTF-8; convert it, or put a binary body in body_base64")
	}
	m := jsonMessage[json.RawMessage]{Properties: jsonProperties{DeliveryMode: amqp.Persistent}}
	if err := decodeStrictly(line, &m); err != nil {
		return message{}, fmt.Errorf(`%w; --json takes one object a line, such as {"body":"hello"}; `+
			"leave --json out to send each line as it is", err)
	}
	body := m.BodyBase64
	switch {
	case (m.Body == nil) == (body == nil):
		return message{}, errors.New("give either body or body_base64")
	case m.Body != nil && (*m.Body)[0] == '"':
		var text string
		if err := json.Unmarshal(*m.Body, &text); err != nil {
			return message{}, err
		}
		body = []byte(text)
	case m.Body != nil:
		body = *m.Body
	}
	p := m.Properties
	publishing := amqp.Publishing{
		Headers:         amqp.Table(m.Headers),
		ContentType:     string(p.ContentType),
		ContentEncoding: string(p.ContentEncoding),
		DeliveryMode:    p.DeliveryMode,
		Priority:        p.Priority,
		CorrelationId:   string(p.CorrelationID),
		ReplyTo:         string(p.ReplyTo),
		Expiration:      string(p.Expiration),
		MessageId:       string(p.MessageID),
		Type:            string(p.Type),
		UserId:          string(p.UserID),
		AppId:           string(p.AppID),
		Body:            body,
	}
	if p.Timestamp != nil {
		publishing.Timestamp = time.Unix(*p.Timestamp, 0)
	}
	return message{exchange: string(m.Exchange), routingKey: string(m.RoutingKey), Publishing: publishing}, nil
}

// decodeStrictly refuses unknown fields, and anything after the value.
func decodeStrictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
			return fmt.Errorf("%s cannot be a JSON %s", mismatch.Field, mismatch.Value)
		} else if ok {
			return fmt.Errorf("a JSON %s does not fit here", mismatch.Value)
		}
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("text follows the JSON value")
	}
	return nil
}

const shortStringBytesMax = 255

// validate finds what AMQP cannot carry. The client library finds it only
// with part of the message written, and then drops the connection.
func (m *message) validate() error {
	for _, field := range [...]struct{ name, value string }{
		{"exchange", m.exchange}, {"routing key", m.routingKey},
		{"content type", m.ContentType}, {"content encoding", m.ContentEncoding},
		{"correlation id", m.CorrelationId}, {"reply-to", m.ReplyTo}, {"expiration", m.Expiration},
		{"message id", m.MessageId}, {"type", m.Type}, {"user id", m.UserId}, {"app id", m.AppId},
	} {
		if len(field.value) > shortStringBytesMax {
			return fmt.Errorf("the %s has %d bytes; AMQP allows %d", field.name, len(field.value), shortStringBytesMax)
		}
	}
	return nil
}

func checkHeaderName(name string) error {
	if len(name) > shortStringBytesMax {
		return fmt.Errorf("a header's name has %d bytes; AMQP allows %d", len(name), shortStringBytesMax)
	}
	return nil
}
