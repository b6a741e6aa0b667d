package shard

import (
	"math"
	"time"

	"github.com/kancilmq/kancil/internal/store"
)

// Status is a queue at one moment.
type Status struct {
	Ready     int
	Unacked   int
	Waiting   int // for a delay or a retry
	Letters   int // on their way to other queues
	Consumers int
	Deleted   bool
	// Sated says that no consumer has room, or only some with a negative priority. Only Use sets it.
	Sated bool
}

// Status returns the queue's current counts.
func (q *Queue) Status() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.statusLocked()
}

// Use is Status for a client, whose interest keeps the queue from expiring.
func (q *Queue) Use() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.useLocked()
	status := q.statusLocked()
	status.Sated = q.willing.empty() || q.willing.first().options.Priority < 0
	return status
}

func (q *Queue) statusLocked() Status {
	status := Status{Consumers: len(q.consumers), Deleted: q.deleted}
	for _, l := range q.lanes {
		status.Ready, status.Unacked = status.Ready+l.Ready(), status.Unacked+l.Len()-l.Ready()
	}
	if q.life != nil {
		status.Waiting, status.Letters = q.life.schedule.len(), q.life.outbox.len()
	}
	if s := q.streamLocked(); s != nil {
		for _, c := range s.cursors {
			status.Consumers, status.Letters = status.Consumers+len(c.consumers), status.Letters+c.life.outbox.len()
		}
	}
	return status
}

// Detail is what costs more to learn of a queue than its status.
type Detail struct {
	Status
	// The sizes of bodies. Those only on disk may be averaged with their neighbours'.
	Bytes, ReadyBytes, UnackedBytes int64
	// Oldest is when the oldest message came, in Unix milliseconds, or 0.
	Oldest int64
	// Utilisation is the recent share of time in which consumers could have taken
	// a message at once. It is 0 without consumers.
	Utilisation float64
}

// Detail returns the queue's current figures.
func (q *Queue) Detail() Detail {
	q.mu.Lock()
	defer q.mu.Unlock()
	d := Detail{Status: q.statusLocked()}
	for _, l := range q.messageLogsLocked() {
		all, ready := l.Bytes()
		if d.Bytes += all; l.ID().Lane < laneOutbox {
			d.ReadyBytes, d.UnackedBytes = d.ReadyBytes+ready, d.UnackedBytes+all-ready
		}
		d.Oldest = store.Earliest(d.Oldest, l.Oldest())
	}
	if len(q.consumers) > 0 {
		q.congestion.update(q.congestion.on)
		d.Utilisation = 1 - float64(q.congestion.share)
	}
	return d
}

// congestion follows the share of time in which messages are ready and no
// consumer has room, with the past fading over some seconds.
type congestion struct {
	since int64 // Unix microseconds
	share float32
	on    bool
}

func (c *congestion) set(on bool) {
	if on != c.on {
		c.update(on)
	}
}

func (c *congestion) update(on bool) {
	const fadeMicros = 3e6
	now, target := time.Now().UnixMicro(), 0.0
	if c.on {
		target = 1
	}
	c.share = float32(target + (float64(c.share)-target)*math.Exp(-float64(max(now-c.since, 0))/fadeMicros))
	c.since, c.on = now, on
}

// A ConsumerStatus is a consumer at one moment.
type ConsumerStatus struct {
	ConsumerOptions
	Unacked  int
	Standing bool // by, on a queue with a single active consumer
}

// Consumers returns the queue's consumers, and those of a stream's cursors.
func (q *Queue) Consumers() (all []ConsumerStatus) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, member := range q.familyLocked() {
		for _, c := range member.consumers {
			all = append(all, ConsumerStatus{c.options, c.unsettled, member.singleActiveLocked() && member.life.active != c})
		}
	}
	return all
}
