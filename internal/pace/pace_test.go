package pace

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestListingKeepsToItsShareOnlyWhileTheBrokerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := false
		p := New(func() bool { return busy }, 2)
		timeFor := func(work time.Duration) time.Duration {
			start := time.Now()
			for range work / time.Millisecond {
				s, err := p.Begin(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Millisecond)
				s.End()
			}
			return time.Since(start)
		}
		if took := timeFor(time.Second); took != time.Second {
			t.Errorf("a second of work took %v on an idle broker", took)
		}
		busy = true
		if took := timeFor(listingBurst); took != listingBurst {
			t.Errorf("the first %v of work took %v", listingBurst, took)
		}
		if took := timeFor(time.Second); took < 19*time.Second || took > 20*time.Second {
			t.Errorf("a second of work took %v, want about 20 s on two processors", took)
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := p.Begin(gone); !errors.Is(err, context.Canceled) {
			t.Errorf("a request whose client has gone got %v", err)
		}
	})
}

func TestALongRequestIsNotStarvedByARepeatedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(func() bool { return true }, 2)
		ctx, cancel := context.WithCancel(t.Context())
		work := func(steps int, each time.Duration) error {
			s, err := p.Begin(ctx)
			defer s.End()
			for ; steps > 0 && err == nil; steps-- {
				time.Sleep(each)
				err = s.Pause(ctx.Err)
			}
			return err
		}
		var pages sync.WaitGroup
		pages.Go(func() {
			for ctx.Err() == nil {
				_ = work(1, 30*time.Millisecond) // it fails only at the end
			}
		})
		start := time.Now()
		if err := work(150, time.Millisecond); err != nil || time.Since(start) < time.Second || time.Since(start) > 10*time.Second {
			t.Errorf("150 ms of work took %v, want a few seconds: %v", time.Since(start), err)
		}
		cancel()
		pages.Wait()
	})
}
