package broker

import (
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// ReplyTo is the name that a client consumes, and sets as reply-to, to get
// replies without declaring a queue. The broker then makes a hidden one.
const ReplyTo = "amq.rabbitmq.reply-to"

// ConsumeReplies attaches the consumer of the replies to the publisher's requests.
func (p *Publisher) ConsumeReplies(spec ConsumerSpec, options shard.ConsumerOptions) (*Subscription, error) {
	s := p.session
	switch {
	case p.replyAddress() != "":
		return nil, refuse("reply consumer already set")
	case !options.NoAck:
		return nil, refuse("reply consumer cannot acknowledge")
	}
	definition, err := s.vhost.DeclareReplyQueue(s.id)
	if err != nil {
		return nil, err
	}
	s.adopt(definition)
	p.replies = definition
	spec.Queue = definition.Name
	return s.subscribe(definition, spec, options)
}

// replyAddress is empty unless the publisher has a consumer of replies.
func (p *Publisher) replyAddress() string {
	if p.replies == nil || p.session.broker.queue(p.replies) == nil {
		return ""
	}
	return p.replies.Name
}

// addressReplies fills in where the replies to a request go.
func (p *Publisher) addressReplies(properties *wire.Properties) error {
	if to, _ := properties.ReplyTo(); string(to) != ReplyTo {
		return nil
	}
	address := p.replyAddress()
	if address == "" {
		return refuse("fast reply consumer does not exist")
	}
	return properties.Parse(properties.AppendWithText(nil, wire.PropertyReplyTo, address))
}
