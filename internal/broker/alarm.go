package broker

import (
	"math"
	"sync/atomic"
	"time"
)

// BlockedReason is what clients are told while the disk alarm is on.
const BlockedReason = "low on disk"

// An alarm stops publishers while the disk is nearly full.
type alarm struct {
	over      atomic.Pointer[chan struct{}] // nil while it is off; closed as it ends
	freeBytes atomic.Int64
	room      atomic.Int64 // above the limit, on this node's own disk
	failing   bool         // the last check's own
}

// Blocked reports whether clients' messages must wait for room on the disk.
// Their Clients are nudged when that ends.
func (b *Broker) Blocked() bool { return b.alarm.over.Load() != nil }

// Unblocked returns a channel that is closed once the broker is not blocked.
func (b *Broker) Unblocked() <-chan struct{} {
	if over := b.alarm.over.Load(); over != nil {
		return *over
	}
	return alreadyOver
}

var alreadyOver = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

// DiskAlarm reports whether this node's own disk is nearly full. In a cluster,
// the disks of others can block it too.
func (b *Broker) DiskAlarm() bool { return b.alarm.room.Load() < 0 }

// DiskFreeBytes returns the room on the disk, as of a second ago at most.
func (b *Broker) DiskFreeBytes() int64 { return b.alarm.freeBytes.Load() }

// checkDisk returns when to check again: before publishers could reach the limit.
func (b *Broker) checkDisk() time.Duration {
	const bytesPerMilli = 4 << 20
	o := &b.options
	free, err := o.FreeBytes(o.DataDir)
	if err != nil && !b.alarm.failing {
		o.Logger.Error("cannot learn the free disk space, so disk_free_limit has no effect", "error", err)
	}
	if b.alarm.failing = err != nil; err != nil {
		free = o.DiskFreeLimit
	} else {
		b.alarm.freeBytes.Store(free)
	}
	if b.alarm.room.Store(free - o.DiskFreeLimit); err != nil {
		b.alarm.room.Store(math.MaxInt64)
	}
	switch low := b.DiskAlarm() || b.member != nil && b.member.node.Starved(); {
	case low == b.Blocked():
	case low:
		b.alarm.over.Store(new(make(chan struct{})))
		if !b.DiskAlarm() {
			o.Logger.Warn("the disks of other nodes are low, and some shard needs them, so publishers are blocked")
			break
		}
		o.Logger.Warn("the disk is low, so publishers are blocked; free some, or consume messages", "free_bytes", free, "disk_free_limit", o.DiskFreeLimit)
	default:
		close(*b.alarm.over.Swap(nil))
		o.Logger.Info("the disk has room again, so publishers are unblocked", "free_bytes", free)
		for _, s := range b.Connections() {
			s.client.Nudge()
		}
	}
	return time.Duration(min(max((free-o.DiskFreeLimit)/bytesPerMilli, 25), 1000)) * time.Millisecond
}
