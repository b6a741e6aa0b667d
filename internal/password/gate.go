package password

import (
	"context"
	"sync"
	"time"
)

// A party is whoever shares a place in the line for slow hashing.
type party struct {
	kind partyKind
	user string // for a login
}

type partyKind uint8

const (
	login  partyKind = iota // of one user
	doomed                  // all logins that cannot succeed
	change                  // all new passwords
)

// A gate rations slow hashing. A caller first waits for its party's turn and
// then for a slot, so the line for slots holds each party once, however many
// callers it has. Both lines are channels, which serve in order of arrival.
type gate struct {
	slots chan time.Time // the free ones, each with the end of its rest

	mu    sync.Mutex // guards lines, and callers in each
	lines map[party]*line
}

type line struct {
	turn    chan struct{} // full while a caller has the turn
	callers int
}

func newGate(slots int) *gate {
	g := &gate{slots: make(chan time.Time, slots), lines: map[party]*line{}}
	for range slots {
		g.slots <- time.Time{}
	}
	return g
}

func (g *gate) awaitTurn(ctx context.Context, who party) (endTurn func(), err error) {
	l := g.join(who)
	select {
	case l.turn <- struct{}{}:
		return func() {
			<-l.turn
			g.leave(who, l)
		}, nil
	case <-ctx.Done():
		g.leave(who, l)
		return nil, context.Cause(ctx)
	}
}

func (g *gate) join(who party) *line {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lines[who]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1)}
		g.lines[who] = l
	}
	l.callers++
	return l
}

func (g *gate) leave(who party, l *line) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.callers--; l.callers == 0 {
		delete(g.lines, who)
	}
}

func (g *gate) takeSlot(ctx context.Context) error {
	select {
	case rested := <-g.slots:
		select {
		case <-time.After(time.Until(rested)):
			return nil
		case <-ctx.Done():
			g.slots <- rested
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (g *gate) returnSlot(rest time.Duration) { g.slots <- time.Now().Add(rest) }
