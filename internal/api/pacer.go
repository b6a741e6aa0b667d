package api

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
)

// A pacer keeps listing, by all clients together, to a share of the processors
// while the broker is busy. An idle broker lists at full speed.
type pacer struct {
	busy       func() bool
	processors int

	mu     sync.Mutex // guards repaid
	repaid time.Time  // when the work so far will have been within the share
}

// stretch returns the time over which some work amounts to listingShare.
func (p *pacer) stretch(work time.Duration) time.Duration {
	return time.Duration(float64(work) / (listingShare * float64(p.processors)))
}

// A stint is a stretch of one request's work.
type stint struct {
	pacer   *pacer
	ctx     context.Context
	started time.Time // zero while it is not working
}

// begin waits until there is room for more work. The caller must end the stint.
func (p *pacer) begin(ctx context.Context) (*stint, error) {
	s := &stint{pacer: p, ctx: ctx}
	return s, s.resume()
}

func (s *stint) resume() error {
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

// end charges for the work since the stint began. It may be called again.
func (s *stint) end() {
	p, started, now := s.pacer, s.started, time.Now()
	s.started = time.Time{}
	if started.IsZero() || !p.busy() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.repaid.Before(started) {
		p.repaid = started
	}
	p.repaid = p.repaid.Add(p.stretch(min(now.Sub(started), stintMax)))
}

// pause runs something that waits for the client, and so is not charged.
func (s *stint) pause(wait func() error) error {
	s.end()
	if err := wait(); err != nil {
		return err
	}
	return s.resume()
}
