package transfer

import (
	"fmt"
	"math"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wire"
)

// A stage is how far a message has come.
type stage uint8

const (
	waiting stage = iota
	flying        // published, and not yet answered
	safe          // it may be acknowledged
	settled
)

// An entry is a message, as the frames that publish it.
type entry struct {
	buffer     *memory.Buffer
	start, end uint32
	stage      stage
}

// entryBytes is about what an entry costs beyond its frames.
const entryBytes = 32

// A batch is the buffer of the messages of one read.
type batch struct {
	buffer  *memory.Buffer // nil if they were all dropped
	lastTag uint64
	bytes   int
}

// A ledger holds each message from its delivery until it is settled. It does no I/O.
type ledger struct {
	entries  fifo[entry] // numbered by delivery tag
	batches  fifo[batch]
	bytes    int
	spent    []*memory.Buffer // safe, but the destination's writer may still have them
	open     int              // entries that are not settled
	nextTag  uint64           // none before it is waiting
	unsafe   uint64           // all before this tag are safe
	flight   fifo[uint64]     // delivery tags, numbered as confirms are; 0 once answered
	inFlight int

	// After a failure one message flies, and one more for each confirm. So what
	// the destination will never take soon stands first, and nothing before it
	// is sent again and again.
	window  int
	refused bool // since the last pause
	stuck   bool // since the last confirm
}

const windowMax = math.MaxInt32

func newLedger() ledger {
	return ledger{entries: fifo[entry]{first: 1}, flight: fifo[uint64]{first: 1}, nextTag: 1, window: windowMax}
}

// add takes the next deliveries, and the buffer that they are in.
func (l *ledger) add(buffer *memory.Buffer, entries []entry) {
	b := batch{buffer: buffer, bytes: len(entries) * entryBytes}
	if buffer != nil {
		b.bytes += buffer.Cap()
	}
	for _, e := range entries {
		e.buffer = buffer
		l.entries.push(e)
	}
	b.lastTag = l.entries.end() - 1
	l.batches.push(b)
	l.bytes, l.open = l.bytes+b.bytes, l.open+len(entries)
}

// take appends the frames of what should be published now, oldest first. They
// stay valid until releaseSpent.
func (l *ledger) take(runs [][]byte) [][]byte {
	var run entry
	cut := func() {
		if run.buffer != nil {
			runs = append(runs, run.buffer.Bytes[run.start:run.end])
		}
	}
	for l.nextTag = max(l.nextTag, l.entries.first); l.nextTag < l.entries.end() && l.inFlight < l.window && !l.refused; l.nextTag++ {
		e := l.entries.at(l.nextTag)
		if e.stage != waiting {
			continue
		}
		e.stage = flying
		l.flight.push(l.nextTag)
		if l.inFlight++; e.buffer == run.buffer && e.start == run.end {
			run.end = e.end
		} else {
			cut()
			run = *e
		}
	}
	cut()
	return runs
}

// answer takes an ack or a nack from the destination, and returns how many
// messages it was for.
func (l *ledger) answer(number uint64, multiple, ok bool) (count int, err error) {
	if multiple && number == 0 {
		number = l.flight.end() - 1
	}
	if number >= l.flight.end() {
		return 0, fmt.Errorf("the broker confirmed message %d, which was never published", number)
	}
	from := l.flight.first
	if !multiple {
		from = max(from, number)
	}
	for n := from; n <= number; n++ {
		tag := l.flight.at(n)
		if *tag == 0 {
			continue
		}
		if count++; ok {
			l.entries.at(*tag).stage = safe
		} else {
			l.entries.at(*tag).stage, l.nextTag = waiting, min(l.nextTag, *tag)
		}
		*tag = 0
	}
	for l.flight.len() > 0 && *l.flight.at(l.flight.first) == 0 {
		l.flight.pop()
	}
	switch l.inFlight -= count; {
	case count == 0:
	case !ok:
		l.window, l.refused, l.stuck = 1, true, true
	case !l.refused:
		l.window, l.stuck = l.window+min(count, windowMax-l.window), false
	}
	return count, nil
}

// recall follows the loss of the destination: all that flies must be sent again.
func (l *ledger) recall() {
	_, _ = l.answer(0, true, false) // 0 is never out of range
	l.flight, l.refused, l.stuck = fifo[uint64]{first: 1}, false, true
}

// settle appends the acks for what is safe up to a tag, and returns how many messages
// they are for. A message behind one that is not safe usually waits for that one, so
// that a single ack serves. With all, or while the first is stuck, it does not.
func (l *ledger) settle(frames []byte, lastTag uint64, all bool) (_ []byte, count int) {
	ack, end := wire.BasicAck{Multiple: true}, min(lastTag, l.entries.end()-1)+1
	for ; l.entries.first < end && l.entries.at(l.entries.first).stage >= safe; l.entries.pop() {
		if l.entries.at(l.entries.first).stage == safe {
			ack.DeliveryTag = l.entries.first
			count++
		}
	}
	if count > 0 {
		frames = ack.Append(frames, client.Channel)
	}
	for tag := l.entries.first; (all || l.stuck) && tag < end; tag++ {
		if e := l.entries.at(tag); e.stage == safe {
			e.stage, frames = settled, (&wire.BasicAck{DeliveryTag: tag}).Append(frames, client.Channel)
			count++
		}
	}
	l.open -= count
	l.unsafe = max(l.unsafe, l.entries.first)
	for l.unsafe < l.entries.end() && l.entries.at(l.unsafe).stage >= safe {
		l.unsafe++
	}
	l.spend(l.unsafe) // also beyond lastTag, which may be waiting for messages that need the room
	return frames, count
}

// spend gives up the batches that end before a tag.
func (l *ledger) spend(before uint64) {
	for ; l.batches.len() > 0 && l.batches.at(l.batches.first).lastTag < before; l.batches.pop() {
		b := l.batches.at(l.batches.first)
		if l.bytes -= b.bytes; b.buffer != nil {
			l.spent = append(l.spent, b.buffer)
		}
	}
}

func (l *ledger) releaseSpent() {
	for _, buffer := range l.spent {
		buffer.Release()
	}
	clear(l.spent)
	l.spent = l.spent[:0]
}

// A fifo is a queue whose items have consecutive numbers.
type fifo[T any] struct {
	first uint64 // the number of the oldest
	items []T
	head  int
}

func (f *fifo[T]) len() int            { return len(f.items) - f.head }
func (f *fifo[T]) end() uint64         { return f.first + uint64(f.len()) }
func (f *fifo[T]) at(number uint64) *T { return &f.items[f.head+int(number-f.first)] }

func (f *fifo[T]) push(item T) {
	if len(f.items) == cap(f.items) && f.head > len(f.items)/2 {
		n := copy(f.items, f.items[f.head:])
		clear(f.items[n:])
		f.items, f.head = f.items[:n], 0
	}
	f.items = append(f.items, item)
}

func (f *fifo[T]) pop() {
	f.items[f.head] = *new(T)
	f.head++
	f.first++
}
