package proxy

import (
	"math"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/varint"
)

// acksKept is how often a proxy finds out which acks it can forget.
const acksKept = 200 * time.Millisecond

// acks are those that are not known to be committed. A new link sends them again,
// ahead of the messages, which may count on the keys or the room that they free.
// They name a message by its number, which a committed one keeps on every host.
type acks struct {
	mu      sync.Mutex // taken before an output's
	link    *link      // that has had them all, or nil
	frames  []byte
	timer   *time.Timer
	waiting bool // for the timer, or for the sync
}

// note keeps an ack, and sends it unless the link that it came on has.
func (p *Proxy) note(on *link, queue shard.QueueID, messages store.Ranges, due *flush.List) {
	a := &p.acks
	a.mu.Lock()
	defer a.mu.Unlock()
	start := len(a.frames)
	a.frames = appendFrame(a.frames, frameAck, func(b []byte) []byte { return appendRanges(varint.Append(b, uint64(queue)), messages) })
	if l := a.link; l != nil && l != on {
		l.frames(a.frames[start:])
		due.Add(l.output)
	}
	if !a.waiting {
		a.waiting = true
		a.timer.Reset(acksKept)
	}
}

func appendRanges(b []byte, ranges store.Ranges) []byte {
	for _, r := range ranges {
		b = varint.Append(b, uint64(r.First), r.Count)
	}
	return b
}

func decodeRange(d *varint.Decoder) store.Range {
	return store.Range{First: store.Seq(d.UpTo(math.MaxInt64)), Count: uint64(d.Uint32())}
}

func (a *acks) sendOn(l *link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.link = l
	l.frames(a.frames)
}

func (p *Proxy) forgetAcks() {
	a := &p.acks
	a.mu.Lock()
	synced := len(a.frames)
	a.mu.Unlock()
	_, err := p.Call(Request{Op: opSync}, new(flush.List))
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.frames = append([]byte(nil), a.frames[synced:]...)
	}
	if a.waiting = len(a.frames) > 0 && p.ctx.Err() == nil; a.waiting {
		a.timer.Reset(acksKept)
	}
}

func (g *guest) acknowledge(d *varint.Decoder) {
	q := g.engine.Queue(shard.QueueID(d.Number()))
	var messages store.Ranges
	for len(d.Rest) > 0 {
		messages = append(messages, decodeRange(d))
	}
	if q != nil && !d.Bad {
		q.Acknowledge(messages, &g.in.due)
	}
}
