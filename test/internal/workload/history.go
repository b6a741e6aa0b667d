package workload

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A session numbers a connection. A client that reconnects has a new one.
type session uint32

// A messageID is a publisher's connection, and the place among what that has sent.
type messageID struct {
	publisher session
	sequence  uint32
}

func (id messageID) String() string { return fmt.Sprintf("message %d.%d", id.publisher, id.sequence) }

// A fate is what has become of one message.
type fate struct {
	target    string
	sentAt    time.Time
	confirmed bool
	unflagged bool      // it has been delivered as if for the first time
	streamed  bool      // it has an offset
	receivers []session // a connection for each delivery
}

// A flow is the messages from one publisher through one queue to one consumer.
type flow struct {
	publisher, consumer session
	target              string
}

// Counts are the totals of a history.
type Counts struct {
	Published, Confirmed, Delivered, Redelivered, Streamed, Disconnections int
}

// A history is what the clients have seen, and what of that breaks a promise.
type history struct {
	Counts
	fates      map[session][]fate // by sequence number
	nacked     map[session]messageID
	newest     map[flow]uint32 // the next sequence number that would be in order
	stream     []messageID     // by offset
	violations map[promise][]string
}

// A promise is named for its breach.
type promise string

const (
	lost         promise = "confirmed and lost"
	refused      promise = "nacked on a connection that stayed up"
	reordered    promise = "out of order"
	repeated     promise = "repeated without the redelivered flag"
	invented     promise = "damaged, or never published there"
	unstable     promise = "a stream's offsets changed"
	disconnected promise = "a client of an undisturbed node was cut off"
)

func newHistory() *history {
	return &history{fates: map[session][]fate{}, nacked: map[session]messageID{}, newest: map[flow]uint32{}, violations: map[promise][]string{}}
}

func (h *history) violate(p promise, detail string) {
	h.violations[p] = append(h.violations[p], detail)
}

func (h *history) publish(publisher session, target string) messageID {
	h.Published++
	h.fates[publisher] = append(h.fates[publisher], fate{target: target, sentAt: time.Now()})
	return messageID{publisher, uint32(len(h.fates[publisher]) - 1)}
}

// confirm excuses a nack only as the last word of a connection.
func (h *history) confirm(id messageID, ack bool) {
	f := &h.fates[id.publisher][id.sequence]
	if f.confirmed = ack; !ack {
		h.nacked[id.publisher] = id
		return
	}
	h.Confirmed++
	h.survive(id.publisher)
}

// survive records that a publisher's connection is still up.
func (h *history) survive(publisher session) {
	if id, found := h.nacked[publisher]; found {
		h.violate(refused, id.String())
		delete(h.nacked, publisher)
	}
}

// sentAt returns when a message was published, or else the zero time.
func (h *history) sentAt(id messageID) (at time.Time) {
	if all := h.fates[id.publisher]; int(id.sequence) < len(all) {
		at = all[id.sequence].sentAt
	}
	return at
}

func (h *history) fateOf(id messageID, target string) *fate {
	if all := h.fates[id.publisher]; int(id.sequence) < len(all) && all[id.sequence].target == target {
		return &all[id.sequence]
	}
	h.violate(invented, fmt.Sprintf("%v from %s", id, target))
	return nil
}

func (h *history) checkOrder(id messageID, consumer session, target string) {
	f := flow{id.publisher, consumer, target}
	if id.sequence < h.newest[f] {
		h.violate(reordered, fmt.Sprintf("%v came from %s after number %d", id, target, h.newest[f]-1))
	}
	h.newest[f] = max(h.newest[f], id.sequence+1)
}

// deliver cannot tell which of two connections had a message first, since a frozen
// node passes its deliveries on late. So one delivery without the flag is allowed.
func (h *history) deliver(id messageID, consumer session, queue string, redelivered bool) {
	f := h.fateOf(id, queue)
	if f == nil {
		return
	}
	switch h.Delivered++; {
	case redelivered:
		h.Redelivered++
	case f.unflagged || slices.Contains(f.receivers, consumer):
		h.violate(repeated, fmt.Sprintf("%v from %s, to connections %v and then %d", id, queue, f.receivers, consumer))
	default:
		f.unflagged = true
		h.checkOrder(id, consumer, queue)
	}
	f.receivers = append(f.receivers, consumer)
}

// withdraw is for a queue that has had no consumer before, so that each message
// comes in order the first time, even with the flag that a failover has given it.
func (h *history) withdraw(id messageID, consumer session, queue string, redelivered bool) {
	if f := h.fateOf(id, queue); f != nil {
		h.deliver(id, consumer, queue, redelivered && len(f.receivers) > 0)
	}
}

// read takes a message of the stream, from a reader that expected an offset.
func (h *history) read(id messageID, stream string, offset, expected int64) {
	f := h.fateOf(id, stream)
	switch known := int64(len(h.stream)); {
	case f == nil:
	case offset != expected || offset > known:
		h.violate(unstable, fmt.Sprintf("a reader got offset %d in place of %d", offset, min(expected, known)))
	case offset < known && h.stream[offset] != id:
		h.violate(unstable, fmt.Sprintf("offset %d was %v, and is now %v", offset, h.stream[offset], id))
	case offset == known:
		h.stream = append(h.stream, id)
		if h.Streamed++; f.streamed {
			h.violate(repeated, fmt.Sprintf("%v is in %s a second time, at %d", id, stream, offset))
			return
		}
		f.streamed = true
		h.checkOrder(id, 0, stream)
	}
}

func (f fate) missing() bool { return f.confirmed && !f.streamed && len(f.receivers) == 0 }

// awaits reports whether a target has confirmed a message that nobody has received.
func (h *history) awaits(target string) bool {
	for _, fates := range h.fates {
		if slices.ContainsFunc(fates, func(f fate) bool { return f.target == target && f.missing() }) {
			return true
		}
	}
	return false
}

// close is for when every queue has been emptied, and the stream read to its end.
func (h *history) close() {
	for _, publisher := range slices.Sorted(maps.Keys(h.fates)) {
		for sequence, f := range h.fates[publisher] {
			if f.missing() {
				h.violate(lost, fmt.Sprintf("%v to %s", messageID{publisher, uint32(sequence)}, f.target))
			}
		}
	}
}
