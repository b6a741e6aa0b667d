// Package pace keeps the work of listing and scraping from slowing messages.
//
// Invariant: while the broker is busy, all such work together takes a fixed share
// of the processors, after a short burst.
package pace

import (
	"context"
	"sync"
	"time"
)

const (
	// listingShare is the part of the machine that lists may take from messages.
	// It is under the 5% that is promised, since writing to the socket and
	// collecting garbage are not timed.
	listingShare = 0.025
	// listingBurst is how much work is done at once after a quiet spell: enough
	// for the pages that a console asks for together.
	listingBurst = 100 * time.Millisecond
	// stintMax is the most that one stint is charged. On a crowded machine the
	// clock also counts time spent waiting for a processor.
	stintMax = 100 * time.Millisecond
	// turn is how much a request works before it gives way. It then waits for all
	// that others did meanwhile, so with short turns one page could starve a scrape.
	turn = 20 * time.Millisecond
)

// A Pacer keeps listing, by all clients together, to a share of the processors
// while the broker is busy. An idle broker lists at full speed.
type Pacer struct {
	busy       func() bool
	processors int

	mu     sync.Mutex // guards repaid
	repaid time.Time  // when the work so far will have been within the share
}

// New returns a pacer for a broker that is busy whenever the function says so.
func New(busy func() bool, processors int) *Pacer { return &Pacer{busy: busy, processors: processors} }

// stretch returns the time over which some work amounts to listingShare.
func (p *Pacer) stretch(work time.Duration) time.Duration {
	return time.Duration(float64(work) / (listingShare * float64(p.processors)))
}

// A Stint is a stretch of one request's work.
type Stint struct {
	pacer   *Pacer
	ctx     context.Context
	started time.Time     // zero while it is not working
	worked  time.Duration // before that, and not yet charged
}

// Begin waits until there is room for more work. The caller must end the stint.
func (p *Pacer) Begin(ctx context.Context) (*Stint, error) {
	s := &Stint{pacer: p, ctx: ctx}
	return s, s.resume()
}

func (s *Stint) resume() error {
	p := s.pacer
	p.mu.Lock()
	wait := time.Until(p.repaid.Add(-p.stretch(listingBurst)))
	p.mu.Unlock()
	if wait > 0 && p.busy() {
		select {
		case <-time.After(wait):
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	s.started = time.Now()
	return nil
}

// End charges for the work so far. It may be called again.
func (s *Stint) End() {
	s.stop()
	p, worked := s.pacer, s.worked
	if s.worked = 0; worked == 0 || !p.busy() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if began := time.Now().Add(-worked); p.repaid.Before(began) {
		p.repaid = began
	}
	p.repaid = p.repaid.Add(p.stretch(min(worked, stintMax)))
}

func (s *Stint) stop() {
	if !s.started.IsZero() {
		s.worked, s.started = s.worked+time.Since(s.started), time.Time{}
	}
}

// Pause runs something that waits for the client, and so is not charged. It then
// gives way if the request has had its turn.
func (s *Stint) Pause(wait func() error) error {
	s.stop()
	if err := wait(); err != nil {
		return err
	}
	if s.worked < turn {
		s.started = time.Now()
		return nil
	}
	s.End()
	return s.resume()
}
