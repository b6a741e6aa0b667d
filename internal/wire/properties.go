package wire

import "math/bits"

// Property names one of the properties of the basic class.
type Property uint8

// The properties, in the order of their encoding.
const (
	PropertyContentType Property = iota
	PropertyContentEncoding
	PropertyHeaders
	PropertyDeliveryMode
	PropertyPriority
	PropertyCorrelationID
	PropertyReplyTo
	PropertyExpiration
	PropertyMessageID
	PropertyTimestamp
	PropertyType
	PropertyUserID
	PropertyAppID
	PropertyClusterID

	propertyCount
)

const (
	propertyFlagsSize = 2
	// Like RabbitMQ, ignore the two lowest flags, which stand for no property.
	propertyFlagsMask = 0xFFFC

	deliveryModePersistent = 2
)

func (p Property) flag() uint16 { return 0x8000 >> p }

func (p Property) isText() bool {
	return p < propertyCount && p != PropertyHeaders && p != PropertyDeliveryMode &&
		p != PropertyPriority && p != PropertyTimestamp
}

// Properties is a view of a message's encoded properties: 16 flags, highest
// first, then the value of each property whose flag is set. It and all that
// its methods return borrow the bytes given to Parse. The zero value has no
// properties.
type Properties struct {
	raw     []byte
	flags   uint16
	offsets [16]uint32 // into raw, by Property; stale unless the flag is set
}

// Parse validates raw and makes p a view of it. Empty input stands for no
// properties, and after an error p has none either.
func (p *Properties) Parse(raw []byte) error {
	p.raw, p.flags = nil, 0
	if len(raw) < propertyFlagsSize {
		if len(raw) == 0 {
			return nil
		}
		return errPropertiesLength
	}
	flags := be.Uint16(raw) & propertyFlagsMask
	at := propertyFlagsSize
	for rest := flags; rest != 0; {
		if at >= len(raw) {
			return errPropertiesLength
		}
		property := Property(bits.LeadingZeros16(rest)) & 15
		rest &^= property.flag()
		p.offsets[property] = uint32(at)
		switch property {
		case PropertyDeliveryMode, PropertyPriority:
			at++
		case PropertyTimestamp:
			at += 8
		case PropertyHeaders:
			if len(raw)-at < 4 || uint64(be.Uint32(raw[at:])) > uint64(len(raw)-at-4) {
				return errPropertiesLength
			}
			headers := tableAt(raw[at:])
			if err := headers.Validate(); err != nil {
				return err
			}
			at += 4 + len(headers)
		default:
			at += 1 + int(raw[at])
		}
	}
	if at != len(raw) {
		return errPropertiesLength
	}
	p.raw, p.flags = raw, flags
	return nil
}

var errPropertiesLength error = &Error{FrameError, "cannot decode the content header: its properties do not fit the length of the frame"}

// tableAt returns the length-prefixed table that starts b.
func tableAt(b []byte) Table {
	end := 4 + be.Uint32(b)
	return b[4:end:end]
}

// Raw returns the bytes that were parsed.
func (p *Properties) Raw() []byte { return p.raw }

// Has reports whether the property is present, even if it is empty.
func (p *Properties) Has(property Property) bool { return p.flags&property.flag() != 0 }

// Headers returns the headers, which are nil only if the property is absent.
func (p *Properties) Headers() Table {
	if !p.Has(PropertyHeaders) {
		return nil
	}
	return tableAt(p.raw[p.offsets[PropertyHeaders]:])
}

// DeliveryMode returns the delivery mode, or 0 if it is absent.
func (p *Properties) DeliveryMode() uint8 { return p.octet(PropertyDeliveryMode) }

// Persistent reports whether the publisher asked for the message to survive a restart.
func (p *Properties) Persistent() bool { return p.DeliveryMode() == deliveryModePersistent }

// Priority returns the priority, or 0 if it is absent.
func (p *Properties) Priority() uint8 { return p.octet(PropertyPriority) }

func (p *Properties) octet(property Property) uint8 {
	if !p.Has(property) {
		return 0
	}
	return p.raw[p.offsets[property]]
}

// Timestamp returns the timestamp, by convention in seconds since 1970.
func (p *Properties) Timestamp() (int64, bool) {
	if !p.Has(PropertyTimestamp) {
		return 0, false
	}
	return int64(be.Uint64(p.raw[p.offsets[PropertyTimestamp]:])), true
}

// Text returns a property that is a short string. It reports false if the
// property is absent or of another type.
func (p *Properties) Text(property Property) ([]byte, bool) {
	if !property.isText() {
		return nil, false
	}
	return p.text(property)
}

func (p *Properties) text(property Property) ([]byte, bool) {
	if !p.Has(property) {
		return nil, false
	}
	b := p.raw[p.offsets[property]:]
	end := 1 + int(b[0])
	return b[1:end:end], true
}

// CorrelationID returns the correlation-id property.
func (p *Properties) CorrelationID() ([]byte, bool) { return p.text(PropertyCorrelationID) }

// ReplyTo returns the reply-to property.
func (p *Properties) ReplyTo() ([]byte, bool) { return p.text(PropertyReplyTo) }

// Expiration returns the expiration property, unchecked.
func (p *Properties) Expiration() ([]byte, bool) { return p.text(PropertyExpiration) }

// MessageID returns the message-id property.
func (p *Properties) MessageID() ([]byte, bool) { return p.text(PropertyMessageID) }

// UserID returns the user-id property.
func (p *Properties) UserID() ([]byte, bool) { return p.text(PropertyUserID) }
