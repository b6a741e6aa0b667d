package proxy

import (
	"sync"

	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/varint"
)

// A pool's allowance, in bytes, grows while its connection takes all that comes.
const (
	allowanceMin   = 32 << 10
	allowanceFirst = 64 << 10
	allowanceMax   = 2 << 20
)

// A pool is the credit of one connection's consumers on one link. They share it, so
// that a connection which does not read costs the same however many it has.
type pool struct {
	link       *link
	id         uint64
	connection uint64
	consumers  int // guarded by Proxy.mu

	mu        sync.Mutex // guards the rest; taken after a consumer's
	closed    bool
	credit    int // that the host has, as far as is known here
	held      int // bytes that wait for room in the connection
	allowance int
}

// poolLocked returns the pool of a connection, for one more consumer. It has Proxy.mu.
func (l *link) poolLocked(connection uint64) *pool {
	p := l.poolOf[connection]
	if p == nil {
		l.lastPool++
		p = &pool{link: l, id: l.lastPool, connection: connection, allowance: allowanceFirst}
		l.poolOf[connection], l.pools[p.id] = p, p
	}
	p.consumers++
	return p
}

// leaveLocked has Proxy.mu.
func (p *pool) leaveLocked() {
	if p.consumers--; p.consumers == 0 {
		delete(p.link.poolOf, p.connection)
		delete(p.link.pools, p.id)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closed = true
		p.sendLocked(0)
	}
}

func (p *pool) sendLocked(more int) {
	p.link.frame(framePool, 0, func(b []byte) []byte { return varint.Append(b, p.id, uint64(more)) })
}

// account notes bytes that have arrived and a change in those held, and tops up
// the credit if it is low.
func (p *pool) account(arrived, held int, due *flush.List) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.credit, p.held = p.credit-arrived, p.held+held; held > 0 {
		p.allowance = max(p.allowance/2, allowanceMin)
	}
	if p.closed || p.credit+p.held >= p.allowance/2 {
		return
	}
	more := p.allowance - p.credit - p.held
	if p.credit += more; p.held == 0 {
		p.allowance = min(2*p.allowance, allowanceMax)
	}
	p.sendLocked(more)
	due.Add(p.link.output)
}

// A purse is a pool as the host has it. It is guarded by the output's lock.
type purse struct {
	id      uint64
	credit  int
	stalled []*sink // in the order in which they found it empty
}

func (g *guest) purseLocked(id uint64) *purse {
	if g.purses[id] == nil {
		g.purses[id] = &purse{id: id}
	}
	return g.purses[id]
}

// refill adds credit, and gives the sinks that wait for it their turns. With none it ends the purse.
func (g *guest) refill(id uint64, more int) {
	g.out.mu.Lock()
	defer g.out.mu.Unlock()
	p := g.purseLocked(id)
	if p.credit += more; more == 0 {
		delete(g.purses, id)
	}
	for p.credit > 0 && len(p.stalled) > 0 {
		s := p.stalled[0]
		p.stalled[0], p.stalled, s.stalled = nil, p.stalled[1:], false
		if a := s.attached; a != nil {
			g.out.mu.Unlock()
			a.Resume(&g.in.due)
			g.out.mu.Lock()
		}
	}
}
