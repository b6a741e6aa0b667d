package amqp

import (
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wire"
)

// publishing is a channel's publisher and the message that is arriving. The
// message borrows from the read's buffer, and is copied only if it outlasts it.
type publishing struct {
	publisher *broker.Publisher
	message   broker.Message
	expects   wire.FrameType
	size      int64 // of the body
	missing   int64

	borrowsHead bool
	head        *memory.Buffer // the exchange, key and properties, once copied
	body        *memory.Buffer // the body so far, if it is in several frames and not large
	accounted   int            // its part of connection.heldBytes
}

func (p *publishing) addHeader(payload []byte, sizeMax int64) error {
	class, size, properties, err := wire.ParseContentHeader(payload)
	switch {
	case err != nil:
		return err
	case class != wire.ClassBasic:
		return wire.Errorf(wire.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", class)
	case size > uint64(sizeMax):
		return wire.Errorf(wire.PreconditionFailed, "message size %d is larger than configured max size %d", size, sizeMax)
	}
	p.size, p.missing = int64(size), int64(size)
	p.expects, p.borrowsHead = wire.FrameBody, true
	return p.message.Properties.Parse(properties)
}

func (p *publishing) addBody(data []byte, session *broker.Session) error {
	m := &p.message
	if len(data) == 0 {
		return nil
	}
	if int64(len(data)) > p.missing {
		return wire.Errorf(wire.FrameError, "the body is longer than the %d bytes that its header announced", p.size)
	}
	p.missing -= int64(len(data))
	if m.Large == nil && p.size > broker.InlineBytesMax {
		m.Large = session.NewBody(m.Properties.Persistent())
	}
	switch {
	case m.Large != nil:
		m.Large.Write(data)
	case int64(len(data)) == p.size:
		m.Body = data
	default:
		p.body = memory.Grow(p.body, len(data))
		p.body.Bytes = append(p.body.Bytes, data...)
	}
	return nil
}

// complete returns the message once nothing is missing.
func (p *publishing) complete() *broker.Message {
	if p.message.Large != nil {
		p.message.Large.Finish()
	} else if p.body != nil {
		p.message.Body = p.body.Bytes
	}
	return &p.message
}

// keep copies what the message borrows.
func (p *publishing) keep() {
	m := &p.message
	if p.expects == wire.FrameMethod {
		*m = broker.Message{} // or an idle channel would keep the read's buffer from the collector
		return
	}
	if !p.borrowsHead {
		return
	}
	var properties []byte
	if p.expects == wire.FrameBody {
		properties = m.Properties.Raw()
	}
	key, rest := len(m.Exchange), len(m.Exchange)+len(m.RoutingKey)
	head := memory.Get(rest + len(properties))
	head.Bytes = append(append(append(head.Bytes, m.Exchange...), m.RoutingKey...), properties...)
	m.Exchange, m.RoutingKey = head.Bytes[:key], head.Bytes[key:rest]
	_ = m.Properties.Parse(head.Bytes[rest:]) // they were checked on arrival
	release(&p.head)
	p.head, p.borrowsHead = head, false
}

// moveToStore puts the body so far under the broker's budget.
func (p *publishing) moveToStore(session *broker.Session) {
	m := &p.message
	if p.body != nil {
		m.Large = session.NewBody(m.Properties.Persistent())
		m.Large.Write(p.body.Bytes)
		release(&p.body)
	}
	if m.Large != nil {
		m.Large.Finish()
	}
}

// held returns the memory that the message takes outside that budget.
func (p *publishing) held() (bytes int) {
	for _, b := range [...]*memory.Buffer{p.head, p.body} {
		if b != nil {
			bytes += b.Cap()
		}
	}
	if p.message.Large != nil {
		bytes += p.message.Large.Unstored()
	}
	return bytes
}

// reset drops the message.
func (p *publishing) reset() {
	release(&p.head)
	release(&p.body)
	if p.message.Large != nil {
		p.message.Large.Release()
		p.message.Large = nil
	}
	p.message.Body, p.expects = nil, wire.FrameMethod
}

func release(b **memory.Buffer) {
	if *b != nil {
		(*b).Release()
		*b = nil
	}
}
