package proxy

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// oneQueue is an engine whose only queue is number 1.
type oneQueue struct{ queue *shard.Queue }

func (oneQueue) AwaitCatalog(context.Context, wal.Index) error { return nil }

func (oneQueue) Online(uint64) bool { return false }

func (e oneQueue) Queue(id shard.QueueID) *shard.Queue {
	if id != 1 {
		return nil
	}
	return e.queue
}

func (e oneQueue) Do(*Request) (Reply, error) { return Reply{Count: e.queue.Status().Ready}, nil }

func (e oneQueue) Get(r *Request, take func(*shard.Consumer, *store.Entry, int)) (bool, error) {
	var due flush.List
	defer due.Run()
	return e.queue.Get(shard.ConsumerOptions{NoAck: r.NoAck, Relayed: true}, take, &due)
}

func (e oneQueue) Consume(_ *Request, _ uint64, options shard.ConsumerOptions) (Attachment, Reply, error) {
	c, err := e.queue.Consume(options)
	if err != nil {
		return nil, Reply{}, err
	}
	return attached{c}, Reply{}, nil
}

type attached struct{ *shard.Consumer }

func (attached) AutoDeletes() (shard.QueueID, bool) { return 1, false }
func (a attached) Abandon()                         { _ = a.Cancel(true) }

func (a attached) Cancel(bool) error {
	a.Consumer.Cancel(true, new(flush.List))
	return nil
}

type deaf struct{}

func (deaf) LettersWaiting()     {}
func (deaf) Expired()            {}
func (deaf) Noticed(shard.Event) {}

// counter is a sink that reads every byte of what it gets.
type counter struct{ bytes int }

func (*counter) Room() int                { return 100 }
func (*counter) Ended(error, *flush.List) {}

func (c *counter) Deliver(_ *shard.Consumer, entries []store.Entry, _ *flush.List) {
	for _, e := range entries {
		exchange, key, properties, body := e.Message.Parts()
		c.bytes += len(slices.Concat(exchange, key, properties, body))
	}
}

func openHost(t *testing.T) (*Host, *shard.Queue) {
	j, err := journal.OpenLocal(vfs.NewMem(), "shard", wal.Options{FileBytes: 4096})
	if err != nil {
		t.Fatal(err)
	}
	s, err := shard.Open(j, store.OptionsFor(64<<20, slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	q := s.Declare(1, shard.QueueOptions{Listener: deaf{}}, settings.DefaultQueue())
	s.Start()
	h := NewHost(s, oneQueue{q})
	t.Cleanup(func() {
		h.Close()
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return h, q
}

func chunkOf(frames []byte) *memory.Buffer {
	chunk := memory.Get(chunkHeader + len(frames))
	chunk.Bytes = append(chunk.Bytes[:chunkHeader], frames...)
	return chunk
}

// exchange sends frames, discards the answers, and hangs up once the far end is idle.
func exchange(conn Conn, frames []byte) {
	go func() {
		for _, err := conn.Receive(); err == nil; {
			_, err = conn.Receive()
		}
	}()
	_ = conn.Send(chunkOf(frames)) // the far end may have hung up
	synctest.Wait()
	_ = conn.Close()
	synctest.Wait()
}

func frameOf(kind frameKind, rest []byte, numbers ...uint64) []byte {
	return appendFrame(nil, kind, func(b []byte) []byte { return append(varint.Append(b, numbers...), rest...) })
}

func sampleMessage() []byte {
	var b store.Batch
	b.Add(&store.Draft{RoutingKey: []byte("key"), Properties: []byte{0, 0}, Body: []byte("body"), PublishedMillis: 1})
	messages, _ := b.Contents()
	return messages.Bytes
}

// Whatever a link has said, nothing stays with it once it has gone.
func FuzzHost(f *testing.F) {
	consume := &Request{Op: OpConsume, Queue: 1, Prefetch: 1, pool: 1}
	f.Add(slices.Concat(frameOf(frameHello, nil, 1, 1, 1), frameOf(frameCatalog, nil, 5),
		frameOf(framePublish, slices.Repeat(sampleMessage(), 3), 1, 0, 1, 1, 0), frameOf(frameCall, consume.appendTo(nil), 1),
		frameOf(framePool, nil, 1, 1000), frameOf(frameResume, nil, 1, 0, 0), frameOf(frameSettle, nil, 1, 0, 0, 1),
		frameOf(frameCall, (&Request{Op: OpGet}).appendTo(nil), 2), frameOf(frameAck, nil, 1, 1, 1), frameOf(frameAttached, nil), frameOf(framePrefetch, nil, 1, 2), frameOf(framePiece, []byte("large"))))
	f.Fuzz(func(t *testing.T, frames []byte) {
		synctest.Test(t, func(t *testing.T) {
			h, q := openHost(t)
			near, far := Pipe()
			h.Serve(far)
			exchange(near, frames)
			if s := q.Status(); s.Unacked+s.Consumers > 0 {
				t.Errorf("the queue has %+v", s)
			}
		})
	})
}

// Whatever a host has said, the proxy goes on with the next.
func FuzzProxy(f *testing.F) {
	f.Add(slices.Concat(frameOf(frameReply, appendReply(nil, Reply{}, nil), 1), frameOf(frameAnswer, nil, 1, 1, 0, 1),
		frameOf(frameDeliver, sampleMessage(), 1, 1, 1, 1, 0, 7, 0, 1), frameOf(frameEnded, nil, 1, 1)))
	f.Fuzz(func(t *testing.T, frames []byte) {
		synctest.Test(t, func(t *testing.T) {
			h, _ := openHost(t)
			near, far := Pipe()
			p := New(t.Context(), Options{
				Node: 1, Run: 1, PendingBytes: 1 << 20, Catalog: func() wal.Index { return 0 },
				NewBody: func() *store.Body { return h.shard.NewBody(false) }, Admit: h.shard.Admit,
				Dial: func(context.Context) (conn Conn, _ error) {
					if conn, near = near, nil; conn == nil {
						var theirs Conn
						conn, theirs = Pipe()
						h.Serve(theirs)
					}
					return conn, nil
				},
			})
			defer p.Close(context.Canceled)
			var batch store.Batch
			var due flush.List
			batch.Load(sampleMessage(), nil, 1)
			p.Publish(&batch, Shipment{Queues: []shard.QueueID{1}}, &due)
			go func() {
				if c, err := p.Consume(Request{Queue: 1}, shard.ConsumerOptions{Sink: new(counter)}, false, new(flush.List)); err == nil {
					c.Resume(new(flush.List))
				}
			}()
			synctest.Wait()
			exchange(far, frames)
			if _, err := p.Call(Request{Op: OpUse, Queue: 1}, &due); err != nil {
				t.Errorf("after the next link: %v", err)
			}
		})
	})
}
