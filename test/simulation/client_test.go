package simulation

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/wire"
)

// The queues. A message for the fanout goes to the first three.
const (
	plain    = "plain"
	ranked   = "ranked" // has priorities, and so takes each message by itself
	stream   = "stream"
	limited  = "limited" // refuses what it has no room for
	retrying = "retrying"
	dying    = "dying" // its consumers reject everything
	dead     = "dead"
	later    = "later" // behind a delayed exchange
	keyed    = "keyed" // gains a binding for each message
)

var queues = map[string]wire.Table{
	plain: nil, dead: nil, later: nil, keyed: nil,
	ranked:   wire.Table{}.Append("x-max-priority", wire.Int(3)),
	stream:   wire.Table{}.Append("x-queue-type", wire.String("stream")),
	limited:  wire.Table{}.Append("x-max-length", wire.Int(4)).Append("x-overflow", wire.String("reject-publish")),
	retrying: wire.Table{}.Append("x-delayed-retry-type", wire.String("all")).Append("x-delayed-retry-min", wire.Int(200)),
	dying:    wire.Table{}.Append("x-dead-letter-exchange", wire.String("")).Append("x-dead-letter-routing-key", wire.String(dead)),
}

// A destination is where a client publishes, and the queues from which it must come out.
type destination struct {
	exchange, key string
	ends          []string
}

var destinations = []destination{
	{"amq.fanout", "", []string{plain, ranked, stream}},
	{"amq.fanout", "", []string{plain, ranked, stream}},
	{"", plain, []string{plain}},
	{"", limited, []string{limited}},
	{"", retrying, []string{retrying}},
	{"", dying, []string{dead}},
	{"delayed", "", []string{later}},
}

func (w *world) declare() bool {
	var due flush.List
	s, err := w.running()[0].NewSession(broker.Owner, "/", &due)
	if err == nil {
		defer s.Close()
		err = s.DeclareExchange(catalog.ExchangeSpec{Name: "delayed", Kind: "x-delayed-message", Durable: true,
			Arguments: wire.Table{}.Append("x-delayed-type", wire.String("fanout"))})
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if err == nil {
			_, err = s.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: queues[name]}, false)
		}
	}
	for name, source := range map[string]string{plain: "amq.fanout", ranked: "amq.fanout", stream: "amq.fanout", later: "delayed"} {
		if err == nil {
			err = s.Bind(catalog.BindingSpec{Source: source, Destination: name})
		}
	}
	if err != nil {
		w.history.violate("declaring: %v", err)
	}
	return err == nil
}

func (w *world) startClients() {
	roles := []func(*client) error{(*client).publish, (*client).publish, (*client).publish, (*client).consume, (*client).consume, (*client).bind, (*client).churn, (*client).read}
	for _, role := range roles {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 2))
		w.clients.Go(func() {
			for w.consuming.Load() {
				if all := w.running(); len(all) > 0 {
					w.connect(all[random.IntN(len(all))], random, role)
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}

// A client is one connection. It uses the broker as the AMQP listener does.
type client struct {
	*broker.Session
	world   *world
	process *process
	random  *rand.Rand
	due     flush.List
	closed  atomic.Pointer[wire.Error]

	mu   sync.Mutex
	sent []*message
	held []delivery
}

func (c *client) Close(reason *wire.Error) { c.closed.CompareAndSwap(nil, reason) }
func (c *client) Nudge()                   {}
func (c *client) Describe() broker.ClientInfo {
	return broker.ClientInfo{Name: "a client", Peer: &net.TCPAddr{}}
}
func (c *client) Channels() []broker.ChannelInfo { return nil }

func (w *world) connect(p *process, random *rand.Rand, role func(*client) error) {
	c := &client{world: w, process: p, random: random}
	p.mu.Lock()
	if p.stopping {
		p.mu.Unlock()
		return
	}
	p.clients[c] = true
	p.sessions.Add(1)
	p.mu.Unlock()
	defer p.sessions.Done()
	var err error
	if c.Session, err = p.NewSession(broker.Owner, "/", &c.due); err != nil {
		return
	}
	defer c.Session.Close()
	if c.Connect(c) != nil {
		return
	}
	err = role(c)
	c.due.Run()
	if reply, ok := errors.AsType[*wire.Error](err); err != nil && !p.dead.Load() && (!ok || reply.Code != wire.ConnectionForced && reply.Code != wire.ResourceError) {
		w.history.violate("a client of %s has got %v", p.machine.name, err)
	} else if err != nil {
		w.history.disturb(p, "a client is closed: %v", err)
	}
}

// proceed waits for a while, and fails if the connection is to end.
func (c *client) proceed(most time.Duration) error {
	c.due.Run()
	time.Sleep(time.Duration(c.random.Int64N(int64(most))))
	if reason := c.closed.Load(); reason != nil {
		return reason
	}
	return c.process.Current()
}

// bodyOf returns a body from which both its id and any damage can be told.
func bodyOf(id int) []byte {
	random := rand.New(rand.NewPCG(uint64(id), 3))
	body := binary.BigEndian.AppendUint32(nil, uint32(id))
	for range random.IntN(2 << random.IntN(10)) {
		body = append(body, byte(random.Uint32()))
	}
	return body
}

// largeBytes is the size above which a body is sent as a large one.
const largeBytes = 400

func (c *client) send(p *broker.Publisher, to destination) (routed bool, err error) {
	sent := c.world.history.publish(c, to.ends)
	c.mu.Lock()
	c.sent = append(c.sent, sent)
	c.mu.Unlock()
	m := broker.Message{Exchange: []byte(to.exchange), RoutingKey: []byte(to.key), Body: bodyOf(sent.id)}
	if err := m.Properties.Parse(m.Properties.AppendWithHeaders(nil, wire.Table{}.Append("x-delay", wire.Int(int64(1+c.random.IntN(900)))))); err != nil {
		return false, err
	}
	if len(m.Body) > largeBytes {
		m.Large = c.NewBody(false)
		defer m.Large.Release()
		m.Large.Write(m.Body)
		m.Large.Finish()
		m.Body = nil
	}
	return p.Publish(&m)
}

// Confirm implements broker.Confirmer.
func (c *client) Confirm(first, last uint64, ok bool, _ *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.sent[first-1 : last] {
		c.world.history.answer(m, ok)
	}
}

func (c *client) publish() error {
	p := c.NewPublisher(nil)
	p.ConfirmTo(c)
	for c.world.consuming.Load() {
		for i := c.random.IntN(5); i > 0 && c.world.publishing.Load() && !c.process.Blocked(); i-- {
			if _, err := c.send(p, destinations[c.random.IntN(len(destinations))]); err != nil {
				return err
			}
		}
		p.Flush()
		if err := c.proceed(300 * time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// bind makes a binding through its node, and at once publishes by it through any other.
func (c *client) bind() error {
	for c.world.consuming.Load() {
		if err := c.proceed(2 * time.Second); err != nil {
			return err
		} else if !c.world.publishing.Load() {
			continue
		}
		key := fmt.Sprint(c.random.Uint64())
		if err := c.Bind(catalog.BindingSpec{Source: "amq.direct", Destination: keyed, Key: key}); err != nil || c.process.dead.Load() {
			return err
		}
		c.world.history.bound(key)
		all := c.world.running()
		if len(all) == 0 {
			continue
		}
		through, random := all[c.random.IntN(len(all))], rand.New(rand.NewPCG(c.random.Uint64(), 0))
		publish := func(other *client) error {
			p := other.NewPublisher(nil)
			p.ConfirmTo(other)
			routed, err := other.send(p, destination{"amq.direct", key, []string{keyed}})
			if p.Flush(); err == nil && !routed {
				c.world.history.violate("%s does not route by a binding that %s has confirmed", other.process.machine.name, c.process.machine.name)
			}
			return err
		}
		c.world.clients.Go(func() { c.world.connect(through, random, publish) }) // which may wait for longer than this node runs
	}
	return nil
}

// churn takes queues of its own through their whole lives.
func (c *client) churn() error {
	p := c.NewPublisher(nil)
	p.ConfirmTo(c)
	for c.world.consuming.Load() {
		if err := c.proceed(time.Second); err != nil {
			return err
		} else if !c.world.publishing.Load() || c.process.Blocked() {
			continue
		}
		spec := catalog.QueueSpec{Name: fmt.Sprint(briefPrefix, c.random.Uint64()), Durable: c.random.IntN(3) > 0}
		if _, err := c.DeclareQueue(spec, false); err != nil {
			return err
		}
		if _, err := c.send(p, destination{"", spec.Name, nil}); err != nil {
			return err
		}
		p.Flush()
		if err := c.outlive(spec); err != nil && (spec.Durable || c.proceed(time.Second) == nil) { // or else it has gone with its run
			return err
		}
	}
	return nil
}

// briefPrefix starts the names of the queues that churn.
const briefPrefix = "brief-"

// outlive deletes a queue that has been sent one message.
func (c *client) outlive(spec catalog.QueueSpec) error {
	_, err := c.DeleteQueue(spec.Name, false, true)
	if reply, ok := errors.AsType[*wire.Error](err); !ok || reply.Code != wire.PreconditionFailed {
		return cmp.Or(err, fmt.Errorf("%s is deleted as empty, behind a message", spec.Name))
	}
	if purged, err := c.PurgeQueue(spec.Name); err != nil || purged > 1 {
		return cmp.Or(err, fmt.Errorf("%s had %d messages of one", spec.Name, purged))
	}
	if _, err := c.DeleteQueue(spec.Name, false, true); err != nil {
		return err
	}
	c.world.history.deleted(spec.Name)
	return nil
}

// A delivery is one that a client holds.
type delivery struct {
	queue string
	from  *shard.Consumer
	shard.Copy
	id int // once it has been read
}

// A sink is a consumer of one queue.
type sink struct {
	*client
	queue string
}

func (sink) Room() int { return 2000 }

func (s sink) Deliver(from *shard.Consumer, entries []store.Entry, _ *flush.List) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range entries {
		s.held = append(s.held, delivery{queue: s.queue, from: from, Copy: shard.CopyOf(&entries[i], shard.Unacknowledged)})
	}
}

func (s sink) Ended(reason error, _ *flush.List) {
	if !s.process.dead.Load() {
		s.world.history.violate("a consumer of %s on %s is cancelled: %v", s.queue, s.process.machine.name, reason)
	}
}

// identify reads a delivery's body, which must be as it was published.
func (c *client) identify(d *delivery) error {
	defer d.Release()
	_, _, _, body := d.Message.Parts()
	for i := 0; len(body) < d.Message.BodySize(); i++ {
		if err := d.Large.ReadPiece(i, func(piece []byte) { body = append(slices.Clip(body), piece...) }); err != nil {
			return err
		}
	}
	if d.id = int(binary.BigEndian.Uint32(body)); !bytes.Equal(body, bodyOf(d.id)) {
		return fmt.Errorf("the body of message %d is damaged", d.id)
	}
	c.world.history.deliver(d)
	return nil
}

func (c *client) subscribe(queue, as string, arguments wire.Table) (*broker.Subscription, error) {
	options := shard.ConsumerOptions{Sink: sink{c, as}, Prefetch: 2 + c.random.IntN(20)}
	sub, err := c.Consume(broker.ConsumerSpec{Queue: queue, Arguments: arguments}, options)
	if err == nil {
		sub.Resume(&c.due)
	}
	return sub, err
}

// leave gives back what the client holds, and ends its consumers.
func (c *client) leave(subs []*broker.Subscription, kept []delivery) {
	for _, sub := range subs {
		_ = c.Cancel(sub) // only a deletion can fail
	}
	for _, d := range append(kept, c.take()...) {
		d.Release()
		c.settle(d, shard.Released)
	}
}

func (c *client) take() (held []delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, c.held = c.held, nil
	return held
}

func (c *client) settle(d delivery, outcome shard.Outcome) {
	shard.Settle([]shard.Settlement{{From: d.from, Outcome: outcome, Messages: store.Ranges{}.Add(d.Seq)}}, &c.due)
}

// consume keeps some deliveries for seconds, so that its acks come after failovers.
func (c *client) consume() (err error) {
	var subs []*broker.Subscription
	var kept []delivery
	defer func() { c.leave(subs, kept) }()
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		var arguments wire.Table
		if name == stream {
			arguments = arguments.Append("x-stream-group", wire.String("all")).Append("x-stream-offset", wire.String("first"))
		}
		sub, err := c.subscribe(name, name, arguments)
		if err != nil {
			return err
		}
		subs = append(subs, sub)
	}
	for err = c.proceed(time.Millisecond); err == nil && c.world.consuming.Load() && !c.process.dead.Load(); err = c.proceed(300 * time.Millisecond) {
		for _, d := range c.take() {
			if kept = append(kept, d); err == nil {
				err = c.identify(&kept[len(kept)-1])
			}
		}
		if err != nil {
			return err
		}
		kept = slices.DeleteFunc(kept, func(d delivery) bool {
			switch chance := c.random.IntN(10); {
			case chance < 3:
				return false
			case d.queue == dying:
				c.settle(d, shard.Rejected)
			case chance < 4:
				c.settle(d, shard.Returned)
			default:
				c.world.history.acknowledge(d)
				c.settle(d, shard.Accepted)
			}
			return true
		})
	}
	return err
}

// read follows the stream alone, and must get each offset once and in order.
func (c *client) read() error {
	sub, err := c.subscribe(stream, readAlone, nil)
	if err != nil {
		return err
	}
	defer c.leave([]*broker.Subscription{sub}, nil)
	var next store.Seq
	for c.world.consuming.Load() && !c.process.dead.Load() {
		for _, d := range c.take() {
			if err := c.identify(&d); err != nil {
				return err
			}
			if next != 0 && d.Seq != next {
				return fmt.Errorf("offset %d in place of %d", d.Seq, next)
			}
			next = d.Seq + 1
			c.settle(d, shard.Accepted)
		}
		if err := c.proceed(300 * time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
