package password

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"
)

var (
	// ErrWrong does not say whether the name or the password was wrong.
	ErrWrong = errors.New("wrong user name or password")
	// ErrBusy means that the password was not looked at.
	ErrBusy = errors.New("too many passwords are waiting to be checked; try again, and look in the log for a client that keeps failing to log in")
)

const (
	waitMax     = 5 * time.Second // half of the time that an AMQP handshake may take
	provenMax   = 8192            // about half a MiB
	coresPerJob = 4
	// restFactor times as long as a failed check took, its slot stays unused.
	restFactor = 2
	// restMax is for a check that a starved machine drew out, whose rest would
	// outlast the next caller's patience.
	restMax = waitMax / 5
)

// decoy is checked in place of a hash that is missing or fast, so that every
// refusal takes as long.
var decoy = fmt.Sprintf("$2a$%02d$%s", bcryptCost, strings.Repeat(".", 53))

// A proof is a keyed digest of a hash and the password that matched it.
type proof [sha256.Size]byte

// A Verifier checks and hashes passwords. It is safe for concurrent use, and
// starts no goroutine.
//
// Wrong passwords get a third of one core in four, or of one core on a smaller
// machine. Users take turns at that, and a password that was right before does
// not wait at all.
type Verifier struct {
	key     [32]byte
	gate    *gate
	matches func(encoded string, password []byte) bool // matchesSlow, but for tests

	mu     sync.Mutex // guards proven
	proven map[proof]struct{}
}

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	v := &Verifier{
		gate:    newGate(max(1, runtime.GOMAXPROCS(0)/coresPerJob)),
		matches: matchesSlow,
		proven:  map[proof]struct{}{},
	}
	rand.Read(v.key[:])
	return v
}

// Verify returns nil if password is the one behind h, and otherwise ErrWrong,
// ErrBusy or the context's error. For a user who does not exist, pass the zero
// Hash. As in RabbitMQ, the empty password is never right.
func (v *Verifier) Verify(ctx context.Context, user string, h Hash, password []byte) error {
	if len(password) == 0 {
		return ErrWrong
	}
	if h.matchesFast(password) {
		return nil
	}
	// Logins that are bound to fail share one turn, or a flood of invented
	// names would crowd out the real ones.
	who, encoded := party{kind: doomed}, decoy
	if h.Algorithm == Bcrypt && h.Encoded != "" {
		who, encoded = party{kind: login, user: user}, h.Encoded
	}
	p := v.proofOf(encoded, password)
	if v.isProven(p) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, waitMax, ErrBusy)
	defer cancel()
	endTurn, err := v.gate.awaitTurn(ctx, who)
	if err != nil {
		return err
	}
	defer endTurn()
	if v.isProven(p) { // by a login that was ahead of this one
		return nil
	}
	if err := v.gate.takeSlot(ctx); err != nil {
		return err
	}
	start := time.Now()
	if !v.matches(encoded, password) || who.kind == doomed {
		v.gate.returnSlot(min(restFactor*time.Since(start), restMax))
		return ErrWrong
	}
	v.gate.returnSlot(0)
	v.remember(p)
	return nil
}

// New returns a slow hash of a password, or ErrBusy or the context's error. The
// empty password gives a Hash that allows no password login.
func (v *Verifier) New(ctx context.Context, password []byte) (Hash, error) {
	if len(password) == 0 {
		return Hash{Algorithm: SHA256}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, waitMax, ErrBusy)
	defer cancel()
	endTurn, err := v.gate.awaitTurn(ctx, party{kind: change})
	if err != nil {
		return Hash{}, err
	}
	defer endTurn()
	if err := v.gate.takeSlot(ctx); err != nil {
		return Hash{}, err
	}
	defer v.gate.returnSlot(0)
	encoded, err := bcrypt.GenerateFromPassword(condense(password), bcryptCost)
	if err != nil {
		return Hash{}, fmt.Errorf("cannot hash the password: %w", err)
	}
	v.remember(v.proofOf(string(encoded), password))
	return Hash{Algorithm: Bcrypt, Encoded: string(encoded)}, nil
}

func (v *Verifier) proofOf(encoded string, password []byte) proof {
	mac := hmac.New(sha256.New, v.key[:])
	mac.Write([]byte(encoded + "\x00"))
	mac.Write(password)
	return proof(mac.Sum(nil))
}

func (v *Verifier) isProven(p proof) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, ok := v.proven[p]
	return ok
}

func (v *Verifier) remember(p proof) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.proven) >= provenMax {
		for victim := range v.proven { // a map's order is random
			delete(v.proven, victim)
			break
		}
	}
	v.proven[p] = struct{}{}
}
