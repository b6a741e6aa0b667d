package broker

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	shortestRetryPause = 4 * time.Millisecond
	longestRetryPause  = time.Second
)

// A debt is what the forwarder knows of a queue's kept letters. It tries them in
// passes, oldest first. A queue that has refused one gets no later letter of that
// source, kept or fresh, until the next pass, so that their order holds.
type debt struct {
	// As of the end of the last whole pass, with what has been kept since.
	known   bool
	version uint64              // of the vhost
	rule    settings.DeadLetter // of the source
	owed    map[string]bool     // the queues that have refused

	// Of the pass under way.
	barred     map[string]bool
	began      time.Time
	versionNow uint64
	progressed bool

	pause time.Duration
}

// stale reports whether letters may route otherwise than in the last whole pass.
func (d *debt) stale(version uint64, rule settings.DeadLetter) bool {
	return !d.known || version != d.version || rule != d.rule
}

func (d *debt) beginPass(version uint64) {
	d.barred, d.began, d.versionNow, d.progressed = map[string]bool{}, time.Now(), version, false
}

// afterParcel returns how long to pause before the next pass, or 0 to go on with this one.
func (d *debt) afterParcel(p *shard.Parcel) time.Duration {
	hopeless := !d.stale(d.versionNow, p.DeadLetter)
	for name := range d.owed {
		hopeless = hopeless && d.barred[name]
	}
	switch {
	case p.Last:
		d.known, d.version, d.rule, d.owed = true, d.versionNow, p.DeadLetter, d.barred
	case !hopeless:
		return 0
	}
	if d.pause = min(max(2*d.pause, shortestRetryPause), longestRetryPause); d.progressed {
		d.pause = shortestRetryPause
		return d.pause
	}
	return max(d.pause, 10*time.Since(d.began)) // however many there are, trying takes a small share of the time
}

// A kept letter's properties follow the names of the only queues that still lack
// it, as the items of a field array. With no names it is for every queue.
//
//	| length of the names (4) | names | properties |
func wrap(only []string, properties []byte) []byte {
	var names []byte
	for _, name := range only {
		names = wire.String(name).AppendTo(names)
	}
	if len(names) > historyBytesMax {
		names = nil
	}
	return slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(names))), names, properties)
}

func unwrap(wrapped []byte) (only []string, properties []byte) {
	end := 4 + binary.LittleEndian.Uint32(wrapped)
	for name := range (wire.Value{Kind: wire.KindArray, Data: wrapped[4:end]}).Items() {
		only = append(only, string(name.Data))
	}
	return only, wrapped[end:]
}
