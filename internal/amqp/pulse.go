package amqp

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/wire"
)

// silentBeatsMax is how many half intervals a peer may be silent for. It makes
// two whole intervals at least, and three at most.
const silentBeatsMax = 5

var heartbeat = wire.AppendHeartbeat(nil)

// A pulse sends heartbeats and notices a dead peer. It has no goroutine.
type pulse struct {
	// work is odd while the reader is busy, when silence is not the peer's fault.
	work atomic.Uint32

	mu       sync.Mutex // guards the rest
	timer    *time.Timer
	lastWork uint32
	silent   int
}

func (p *pulse) beginWork() { p.work.Add(1) }
func (p *pulse) endWork()   { p.work.Add(1) }

func (p *pulse) start(c *connection, interval time.Duration) {
	if interval == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(interval/2, func() { p.beat(c, interval/2) })
}

func (p *pulse) beat(c *connection, period time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	work := p.work.Load()
	if p.silent++; work != p.lastWork || work%2 == 1 {
		p.lastWork, p.silent = work, 0
	}
	if p.silent >= silentBeatsMax {
		_ = c.socket.Close() // which the reader notices
		return
	}
	if c.out.wasIdle() {
		var due flush.List
		c.out.sendBytes(heartbeat, &due)
		c.out.wasIdle() // so that this does not count as traffic
		due.Run()
	}
	p.timer.Reset(period)
}

// stopped reports whether the peer was found dead.
func (p *pulse) stopped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.silent >= silentBeatsMax
}

func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}
