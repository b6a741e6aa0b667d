package broker

import (
	"sync/atomic"
	"time"
)

// BlockedReason is what clients are told while the disk alarm is on.
const BlockedReason = "low on disk"

// An alarm stops publishers while the disk is nearly full.
type alarm struct {
	on        atomic.Bool
	freeBytes atomic.Int64
	failing   bool // the last check's own
}

// Blocked reports whether clients' messages must wait for room on the disk.
// Their Clients are nudged when that ends.
func (b *Broker) Blocked() bool { return b.alarm.on.Load() }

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
	switch low := free < o.DiskFreeLimit; {
	case low == b.alarm.on.Swap(low):
	case low:
		o.Logger.Warn("the disk is low, so publishers are blocked; free some, or consume messages", "free_bytes", free, "disk_free_limit", o.DiskFreeLimit)
	default:
		o.Logger.Info("the disk has room again, so publishers are unblocked", "free_bytes", free)
		for _, s := range b.Connections() {
			s.client.Nudge()
		}
	}
	return time.Duration(min(max((free-o.DiskFreeLimit)/bytesPerMilli, 25), 1000)) * time.Millisecond
}
