package password

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const hashTime = 60 * time.Millisecond

// fakeVerifier has one slot and a slow hash that passes on the fake clock, and
// whose encoded form is the password itself. It counts its hashes.
func fakeVerifier() (*Verifier, *atomic.Int64) {
	v, hashes := NewVerifier(), new(atomic.Int64)
	v.gate = newGate(1)
	v.matches = func(encoded string, password []byte) bool {
		hashes.Add(1)
		time.Sleep(hashTime)
		return encoded == string(password)
	}
	return v, hashes
}

func TestLoginStormHashesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, hashes := fakeVerifier()
		var logins sync.WaitGroup
		for range 500 {
			logins.Go(func() {
				if err := v.Verify(t.Context(), "app", Hash{Bcrypt, "old"}, []byte("old")); err != nil {
					t.Error(err)
				}
			})
		}
		logins.Wait()
		if hashes.Load() != 1 {
			t.Errorf("%d hashes, want 1", hashes.Load())
		}
		if err := v.Verify(t.Context(), "app", Hash{Bcrypt, "new"}, []byte("old")); !errors.Is(err, ErrWrong) {
			t.Errorf("the old password after a change: %v", err)
		}
	})
}

func TestFloodIsBoundedAndLetsOthersIn(t *testing.T) {
	for name, target := range map[string]func(i int) (string, Hash){
		"one name":       func(int) (string, Hash) { return "admin", Hash{Bcrypt, "right"} },
		"invented names": func(i int) (string, Hash) { return strconv.Itoa(i), Hash{} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, hashes := fakeVerifier()
				start := time.Now()
				var flood sync.WaitGroup
				var busy atomic.Int64
				for i := range 500 {
					flood.Go(func() {
						user, h := target(i)
						if err := v.Verify(t.Context(), user, h, []byte("wrong")); errors.Is(err, ErrBusy) {
							busy.Add(1)
						} else if !errors.Is(err, ErrWrong) {
							t.Errorf("a wrong password: %v", err)
						}
					})
				}
				time.Sleep(time.Second)
				err := v.Verify(t.Context(), "app", Hash{Bcrypt, "pw"}, []byte("pw"))
				if took := time.Since(start) - time.Second; err != nil || took > 7*hashTime {
					t.Errorf("another user's first login: %v after %v", err, took)
				}
				flood.Wait()
				took, hashing := time.Since(start), time.Duration(hashes.Load())*hashTime
				if took > waitMax+hashTime || hashing > took*2/5 || busy.Load() == 0 || len(v.gate.lines) > 0 {
					t.Errorf("hashed for %v of %v, with %d busy and %d lines left", hashing, took, busy.Load(), len(v.gate.lines))
				}
			})
		})
	}
}

func TestEveryRefusalTakesAsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, h := range []Hash{{}, {Algorithm: SHA256}, Public([]byte("guest")), {Bcrypt, "right"}} {
			v, _ := fakeVerifier()
			start := time.Now()
			if err := v.Verify(t.Context(), "u", h, []byte(decoy)); !errors.Is(err, ErrWrong) || time.Since(start) != hashTime {
				t.Errorf("%v: %v after %v", h, err, time.Since(start))
			}
		}
	})
}

func TestAbandonedLoginGivesItsSlotBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, _ := fakeVerifier()
		h := Hash{Bcrypt, "right"}
		if err := v.Verify(t.Context(), "u", h, []byte("wrong")); !errors.Is(err, ErrWrong) {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := v.Verify(ctx, "u", h, []byte("right")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while the slot rests: %v", err)
		}
		if err := v.Verify(t.Context(), "u", h, []byte("right")); err != nil {
			t.Error(err)
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	v := NewVerifier()
	for i := range provenMax + 10 {
		v.remember(v.proofOf(strconv.Itoa(i), nil))
	}
	if len(v.proven) != provenMax {
		t.Errorf("%d entries, want %d", len(v.proven), provenMax)
	}
}

func TestOneDrawnOutRefusalDoesNotTurnTheNextLoginAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := NewVerifier()
		v.gate = newGate(1)
		v.matches = func(_ string, password []byte) bool {
			time.Sleep(waitMax)
			return string(password) == "right"
		}
		h := Hash{Algorithm: Bcrypt, Encoded: decoy}
		if err := v.Verify(t.Context(), "ann", h, []byte("wrong")); !errors.Is(err, ErrWrong) {
			t.Errorf("the wrong password gave %v", err)
		}
		if err := v.Verify(t.Context(), "ann", h, []byte("right")); err != nil {
			t.Errorf("the right password gave %v", err)
		}
	})
}
