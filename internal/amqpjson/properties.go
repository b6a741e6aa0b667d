package amqpjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/kancilmq/kancil/internal/wire"
)

// Properties is a message's encoded properties, as [wire.Properties.Parse]
// takes them. In JSON it is an object with a key for each one that is present.
type Properties []byte

var propertyNames = [...]string{
	wire.PropertyContentType:     "content_type",
	wire.PropertyContentEncoding: "content_encoding",
	wire.PropertyHeaders:         "headers",
	wire.PropertyDeliveryMode:    "delivery_mode",
	wire.PropertyPriority:        "priority",
	wire.PropertyCorrelationID:   "correlation_id",
	wire.PropertyReplyTo:         "reply_to",
	wire.PropertyExpiration:      "expiration",
	wire.PropertyMessageID:       "message_id",
	wire.PropertyTimestamp:       "timestamp",
	wire.PropertyType:            "type",
	wire.PropertyUserID:          "user_id",
	wire.PropertyAppID:           "app_id",
	wire.PropertyClusterID:       "cluster_id",
}

// MarshalJSON writes an object. It fails if p is malformed.
func (p Properties) MarshalJSON() ([]byte, error) {
	var view wire.Properties
	if err := view.Parse(p); err != nil {
		return nil, err
	}
	dst := []byte{'{'}
	for i, name := range propertyNames {
		property := wire.Property(i)
		if !view.Has(property) {
			continue
		}
		if len(dst) > 1 {
			dst = append(dst, ',')
		}
		dst = append(strconv.AppendQuote(dst, name), ':')
		switch property {
		case wire.PropertyHeaders:
			dst = appendTable(dst, view.Headers())
		case wire.PropertyDeliveryMode:
			dst = strconv.AppendInt(dst, int64(view.DeliveryMode()), 10)
		case wire.PropertyPriority:
			dst = strconv.AppendInt(dst, int64(view.Priority()), 10)
		case wire.PropertyTimestamp:
			seconds, _ := view.Timestamp()
			dst = strconv.AppendInt(dst, seconds, 10)
		default:
			text, _ := view.Text(property)
			dst = appendText(dst, text)
		}
	}
	return append(dst, '}'), nil
}

// UnmarshalJSON reads an object, or [] or null for no properties. Like
// RabbitMQ it ignores keys that name no property. A null value is absent.
func (p *Properties) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		var none []struct{}
		if json.Unmarshal(data, &none) != nil || len(none) > 0 {
			return errNotObject
		}
	}
	raw := []byte{0, 0} // the flags, with none set
	for i, name := range propertyNames {
		field, present := fields[name]
		if !present || string(field) == "null" {
			continue
		}
		var err error
		if raw, err = withProperty(raw, wire.Property(i), field); err != nil {
			return fmt.Errorf("property %s: %w", name, err)
		}
	}
	*p = raw
	return nil
}

func withProperty(raw []byte, property wire.Property, field []byte) ([]byte, error) {
	var view wire.Properties
	if err := view.Parse(raw); err != nil {
		return nil, err
	}
	switch property {
	case wire.PropertyHeaders:
		var headers Table
		if err := headers.UnmarshalJSON(field); err != nil {
			return nil, err
		}
		return view.AppendWithHeaders(nil, append(wire.Table{}, headers...)), nil // present even if empty
	case wire.PropertyDeliveryMode, wire.PropertyPriority:
		var octet uint8
		if json.Unmarshal(field, &octet) != nil {
			return nil, errors.New("want an integer from 0 to 255")
		}
		if property == wire.PropertyPriority {
			return view.AppendWithPriority(nil, octet), nil
		}
		return view.AppendWithDeliveryMode(nil, octet), nil
	case wire.PropertyTimestamp:
		var seconds int64
		if json.Unmarshal(field, &seconds) != nil {
			return nil, errors.New("want an integer, in seconds since 1970")
		}
		return view.AppendWithTimestamp(nil, seconds), nil
	}
	var text string
	if json.Unmarshal(field, &text) != nil {
		return nil, errors.New("want a string")
	}
	if text = parseText(text); len(text) > wire.ShortStringMax {
		return nil, fmt.Errorf("longer than the limit of %d bytes", wire.ShortStringMax)
	}
	return view.AppendWithText(nil, property, text), nil
}
