package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// crampedOptions are drawn so small that a few hundred operations spill, read
// back, checkpoint, merge, compact and recycle files.
func crampedOptions(seed uint64) Options {
	random := rand.New(rand.NewPCG(seed, 1))
	o := OptionsFor("data", 64<<20, slog.New(slog.DiscardHandler))
	o.Catalog.CheckpointBytes = 200 << random.IntN(4)
	o.CatalogFiles = wal.Options{FileBytes: 512, SpareFiles: 1}
	o.StoreFiles = wal.Options{FileBytes: 1024 << random.IntN(3), SpareFiles: 2}
	o.Store.CacheBytes = 2048 << (2 * random.IntN(5))
	o.Store.UncommittedBytes = 4096
	o.Store.CheckpointBytes = 2048 << random.IntN(3)
	o.Store.RunsMax = 4 << (2 * random.IntN(3))
	o.Store.PieceBytes = 300 << random.IntN(4)
	return o
}

// A client uses a broker as a connection would, inside a synctest bubble.
type client struct {
	*Session
	t         *testing.T
	disk      *vfs.Mem
	options   Options
	due       flush.List
	publisher *Publisher

	mu       sync.Mutex
	outcomes []bool // of the messages published, in order
	sent     int
}

func openClient(t *testing.T, disk *vfs.Mem, options Options) (*client, error) {
	options.FS, options.FreeBytes = disk, func(string) (int64, error) { return 1 << 40, nil }
	b, err := Open(options)
	if err != nil {
		return nil, err
	}
	c := &client{t: t, disk: disk, options: options}
	if c.Session, err = b.NewSession(User{name: guest}, "/", &c.due); err != nil {
		t.Fatal(err)
	}
	c.publisher = c.NewPublisher(nil)
	c.publisher.ConfirmTo(c)
	return c, nil
}

func mustOpenClient(t *testing.T, disk *vfs.Mem, options Options) *client {
	t.Helper()
	c, err := openClient(t, disk, options)
	if err != nil {
		t.Fatalf("opening the broker: %v", err)
	}
	return c
}

func (c *client) stop() error {
	c.broker.BeginShutdown()
	c.Close()
	return c.broker.Close()
}

func (c *client) Confirm(first, last uint64, ok bool, _ *flush.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first != uint64(len(c.outcomes))+1 || last < first {
		c.t.Errorf("confirm of %d to %d after %d", first, last, len(c.outcomes))
	}
	c.outcomes = append(c.outcomes, slices.Repeat([]bool{ok}, int(last-first+1))...)
}

// bodyOf returns a body from which both its id and any damage can be told.
func bodyOf(id int) []byte {
	random := rand.New(rand.NewPCG(uint64(id), 2))
	body := binary.BigEndian.AppendUint32(nil, uint32(id))
	for range random.IntN(2 << random.IntN(10)) {
		body = append(body, byte(random.Uint32()))
	}
	return body
}

// properties encodes the properties that the tests set.
type properties struct {
	persistent bool
	priority   uint8
	expiration string
	headers    wire.Table
}

func (p properties) parse(t *testing.T) (parsed wire.Properties) {
	apply := func(raw []byte) {
		if err := parsed.Parse(raw); err != nil {
			t.Fatal(err)
		}
	}
	apply(parsed.AppendWithHeaders(nil, p.headers))
	if p.persistent {
		apply(parsed.AppendWithDeliveryMode(nil, 2))
	}
	if p.priority > 0 {
		apply(parsed.AppendWithPriority(nil, p.priority))
	}
	if p.expiration != "" {
		apply(parsed.AppendWithText(nil, wire.PropertyExpiration, p.expiration))
	}
	return parsed
}

// largeBytes is the size above which the tests send a body as a large one.
const largeBytes = 400

func (c *client) publish(exchange, key string, id int, p properties) (routed bool, err error) {
	m := Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: p.parse(c.t), Body: bodyOf(id)}
	if len(m.Body) > largeBytes {
		m.Large = c.NewBody(p.persistent)
		defer m.Large.Release()
		for part := range slices.Chunk(m.Body, 170) {
			m.Large.Write(part)
		}
		m.Large.Finish()
		m.Body = nil
	}
	if routed, err = c.publisher.Publish(&m); err == nil {
		c.sent++
	}
	return routed, err
}

// settleDown ends a batch, and waits until the broker has done all that it can
// without time passing.
func (c *client) settleDown() {
	c.publisher.Flush()
	c.Admit()
	c.due.Run()
	synctest.Wait()
}

var errNacked = errors.New("a message was nacked")

// confirmed returns the outcomes of the messages since it was last called.
func (c *client) confirmed(count int) []bool {
	c.settleDown()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.outcomes) != c.sent {
		c.t.Fatalf("%d of %d messages are confirmed", len(c.outcomes), c.sent)
	}
	return c.outcomes[c.sent-count:]
}

func (c *client) pause(d time.Duration) {
	c.settleDown()
	time.Sleep(d)
	synctest.Wait()
}

// A received message has been copied out of its queue.
type received struct {
	from        *shard.Consumer
	seq         store.Seq
	redelivered bool
	deliveries  uint32
	atMillis    int64
	exchange    string
	key         string
	properties  wire.Properties
	body        []byte
	large       *store.Body
}

func receive(from *shard.Consumer, e *store.Entry) *received {
	exchange, key, raw, body := e.Message.Parts()
	r := &received{from: from, seq: e.Seq, redelivered: e.Redelivered, deliveries: e.Deliveries, atMillis: time.Now().UnixMilli(),
		exchange: string(exchange), key: string(key), body: bytes.Clone(body), large: e.Large}
	if err := r.properties.Parse(bytes.Clone(raw)); err != nil {
		panic(err)
	}
	if r.large != nil {
		r.large.Retain()
	}
	return r
}

// identify reads the whole body, which must be as it was published.
func (c *client) identify(r *received) (id int, err error) {
	if large := r.large; large != nil {
		defer large.Release()
		r.large = nil
		for i := 0; len(r.body) < large.Size(); i++ {
			if err := large.ReadPiece(i, func(piece []byte) { r.body = append(r.body, piece...) }); err != nil {
				return 0, err
			}
		}
	}
	id = int(binary.BigEndian.Uint32(r.body))
	if !bytes.Equal(r.body, bodyOf(id)) {
		c.t.Fatalf("the body of message %d is damaged", id)
	}
	return id, nil
}

func (c *client) get(queue string, noAck bool) (r *received, err error) {
	_, err = c.Get(queue, noAck, func(from *shard.Consumer, e *store.Entry, _ int) { r = receive(from, e) })
	return r, err
}

func (c *client) settle(outcome shard.Outcome, messages ...*received) {
	var settlements []shard.Settlement
	for _, r := range messages {
		settlements = append(settlements, shard.Settlement{From: r.from, Outcome: outcome, Messages: store.Ranges{}.Add(r.seq)})
	}
	shard.Settle(settlements, &c.due)
}

// An inbox is a sink with unlimited room.
type inbox struct {
	*Subscription
	mu       sync.Mutex
	messages []*received
	ended    error
}

func (c *client) consume(queue string, options shard.ConsumerOptions, arguments wire.Table) (in *inbox, err error) {
	in = &inbox{}
	options.Sink = in
	if in.Subscription, err = c.Consume(ConsumerSpec{Queue: queue, Arguments: arguments}, options); err == nil {
		in.Resume(&c.due)
	}
	return in, err
}

func (in *inbox) Room() int { return 700 }

func (in *inbox) Deliver(from *shard.Consumer, entries []store.Entry, _ *flush.List) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := range entries {
		in.messages = append(in.messages, receive(from, &entries[i]))
	}
}

func (in *inbox) Ended(reason error, _ *flush.List) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended = reason
}

func (in *inbox) drain() (messages []*received) {
	in.mu.Lock()
	defer in.mu.Unlock()
	messages, in.messages = in.messages, nil
	return messages
}

func (in *inbox) reason() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ended
}
