package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// ErrElsewhere is the answer to what only the node that runs a queue can do.
var ErrElsewhere = wire.Errorf(wire.ResourceError, "another node runs the queue, or none does just now; try again")

// reach returns the way to a queue, and remembers it for Sync.
func (s *Session) reach(definition *catalog.Queue) (*proxy.Proxy, error) {
	p, err := s.broker.member.proxy(definition.Home())
	if err == nil && definition.Lasts() {
		s.used.add(p)
	}
	return p, farRefusal(definition, err)
}

// proxies are those of replicated shards that a session has used.
type proxies []*proxy.Proxy

func (ps *proxies) add(p *proxy.Proxy) {
	if ps != nil && !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

// farRefusal puts the error of a call in RabbitMQ's words.
func farRefusal(definition *catalog.Queue, err error) error {
	reply, isReply := errors.AsType[*wire.Error](err)
	switch {
	case errors.Is(err, shard.ErrDeleted), isReply && *reply == *errGone:
		return definition.NotFound()
	case errors.Is(err, proxy.ErrUnavailable):
		return wire.Errorf(wire.ResourceError, "%s is unavailable: a majority of its replicas is down or out of reach", definition)
	case isReply:
		return reply
	}
	return storageError(err)
}

func (s *Session) call(definition *catalog.Queue, request proxy.Request) (proxy.Reply, error) {
	p, err := s.reach(definition)
	if err != nil {
		return proxy.Reply{}, err
	}
	request.Queue = shard.QueueID(definition.ID())
	reply, err := p.Call(request, s.due)
	return reply, farRefusal(definition, err)
}

func (s *Session) syncFar() error {
	for _, p := range s.used {
		if err := p.Sync(s.due); errors.Is(err, proxy.ErrUnavailable) {
			return wire.Errorf(wire.ResourceError, "a queue is unavailable: a majority of its replicas is down or out of reach")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// attachFar adds a consumer of a queue, whose window has a number.
func (sub *Subscription) attachFar(definition *catalog.Queue, options shard.ConsumerOptions, window uint64, seat proxy.Seat) error {
	s, spec := sub.session, &sub.spec
	p, err := s.reach(definition)
	if err != nil {
		return err
	}
	request := proxy.Request{Queue: shard.QueueID(definition.ID()), Tag: spec.Tag, Named: spec.Named, Arguments: spec.Arguments,
		Channel: spec.Channel, Client: proxy.Client{ID: s.number, User: s.user.name, Owner: s.user.owner}, Window: window, Seat: seat}
	if s.client != nil {
		info := s.client.Describe()
		request.Client.Connection, request.Client.Peer = info.Name, info.Peer.String()
	}
	options.Sink = &part{sub: sub}
	c, err := p.Consume(request, options, definition.AutoDelete, s.due)
	if err == nil {
		sub.definition, sub.far = definition, append(sub.far, c)
	}
	return farRefusal(definition, err)
}

func (s *Session) cancelFar(sub *Subscription, due *flush.List) (err error) {
	for _, c := range sub.far {
		err = cmp.Or(err, farRefusal(sub.definition, c.Cancel(s.broker.stopping.Load(), due)))
	}
	return err
}

// ship is send in a cluster.
func (s *staging) ship(st *stage) {
	rest := slices.DeleteFunc(slices.Clone(st.queues), func(q *catalog.Queue) bool {
		barred := s.referee != nil && s.referee.Bars(q)
		if barred {
			shard.RefuseAll((*stageReceipt)(s), &st.batch, shard.QueueID(q.ID()))
		}
		return barred
	})
	if len(rest) > 1 {
		slices.SortStableFunc(rest, func(a, b *catalog.Queue) int {
			return cmp.Or(cmp.Compare(a.Home().Run, b.Home().Run), cmp.Compare(a.Home().Shard, b.Home().Shard))
		})
	}
	for len(rest) > 0 {
		n := 1
		for n < min(len(rest), shard.QueuesPerPublishMax) && rest[n].Home() == rest[0].Home() {
			n++
		}
		s.shipTo(st, rest[:n])
		rest = rest[n:]
	}
}

func (s *staging) shipTo(st *stage, queues []*catalog.Queue) {
	var few [4]shard.QueueID
	to := proxy.Shipment{Queues: few[:0], Origin: s.origin}
	var r *farReceipt
	if s.confirms != nil {
		r = &farReceipt{receipt: s.confirms.expect(), count: st.batch.Len(), refereed: s.referee != nil}
		r.jumps, to.Receipt = append(r.few[:0], st.jumps...), r
	}
	for _, q := range queues {
		to.Queues = append(to.Queues, shard.QueueID(q.ID()))
		if s.referee != nil && r.heard == nil && shard.MayRefuse(q.Settings(), s.origin) {
			r.heard = make(chan []proxy.Refusal, 1)
		}
		if s.replaced != nil && q.Settings().Deduplication.On {
			to.Replaces = s.replaced.appendOf(to.Replaces, shard.QueueID(q.ID()))
		}
	}
	p, err := s.broker.member.proxy(queues[0].Home())
	switch {
	case err == nil:
		if p.Publish(&st.batch, to, s.due); queues[0].Lasts() {
			s.proxies.add(p)
		}
	case r != nil && errors.Is(err, shard.ErrDeleted):
		r.Answered(nil, nil, s.due)
	case r != nil:
		r.Answered(nil, err, s.due)
	}
	if r != nil && r.heard != nil { // the referee decides on later messages by these refusals
		s.due.Run()
		for _, refusal := range <-r.heard {
			(*stageReceipt)(s).Refuse(refusal.Index, refusal.By)
		}
	}
}

// A farReceipt follows a batch that a proxy has sent.
type farReceipt struct {
	receipt  *receipt
	count    int
	jumps    []jump
	few      [1]jump
	refereed bool
	heard    chan []proxy.Refusal // nil unless its sender waits
}

var errRefused = errors.New("a queue has refused messages that it was not expected to")

// Answered implements proxy.Receipt.
func (r *farReceipt) Answered(refusals []proxy.Refusal, err error, due *flush.List) {
	refusals = slices.DeleteFunc(refusals, func(f proxy.Refusal) bool { return f.Index >= r.count })
	switch {
	case r.heard != nil:
		defer func() { r.heard <- refusals }()
	case r.refereed && len(refusals) > 0:
		err = errRefused // so all are tried again
	default:
		for _, f := range refusals {
			r.receipt.refuse(numberAt(r.jumps, f.Index))
		}
	}
	r.receipt.Done(err, due)
}
