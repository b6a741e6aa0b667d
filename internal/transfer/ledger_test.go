package transfer

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/wire"
)

// ends are a source and a destination as strict as RabbitMQ. A message's frames are its tag.
type ends struct {
	ledger
	delivered uint64
	unacked   map[uint64]bool   // at the source
	mayGo     map[uint64]bool   // confirmed, or dropped
	published uint64            // on this connection
	unsure    map[uint64]uint64 // tags by their number there
}

func (e *ends) deliver(t *rapid.T) {
	buffer := memory.Get(128)
	var entries []entry
	for _, drop := range rapid.SliceOfN(rapid.Bool(), 1, 8).Draw(t, "drops") {
		e.delivered++
		if e.unacked[e.delivered], e.mayGo[e.delivered] = true, drop; drop {
			entries = append(entries, entry{stage: safe})
			continue
		}
		start := uint32(len(buffer.Bytes))
		buffer.Bytes = binary.BigEndian.AppendUint64(buffer.Bytes, e.delivered)
		entries = append(entries, entry{start: start, end: start + 8})
	}
	e.add(buffer, entries)
}

func (e *ends) publish(t *rapid.T) {
	e.releaseSpent()
	e.refused = e.refused && e.inFlight > 0
	for frames := range slices.Chunk(slices.Concat(e.take(nil)...), 8) {
		tag := binary.BigEndian.Uint64(frames)
		if e.mayGo[tag] || slices.Contains(slices.Collect(maps.Values(e.unsure)), tag) {
			t.Fatalf("message %d is published again for no reason", tag)
		}
		e.published++
		e.unsure[e.published] = tag
	}
}

func (e *ends) confirm(t *rapid.T, number uint64, multiple, ok bool) {
	for n, tag := range e.unsure {
		if n == number || multiple && n < number {
			e.mayGo[tag] = ok
			delete(e.unsure, n)
		}
	}
	if _, err := e.answer(number, multiple, ok); err != nil {
		t.Fatal(err)
	}
}

func (e *ends) acknowledge(t *rapid.T, all bool) {
	frames, count := e.settle(nil, e.delivered, all)
	before := len(e.unacked)
	for len(frames) > 0 {
		var frame wire.Frame
		var ack wire.BasicAck
		n, _ := frame.Parse(frames, 100)
		if frames = frames[n:]; ack.Decode(frame.Payload[4:]) != nil || !e.unacked[ack.DeliveryTag] {
			t.Fatalf("unknown delivery tag %d", ack.DeliveryTag)
		}
		for tag := range e.unacked {
			if tag == ack.DeliveryTag || ack.Multiple && tag < ack.DeliveryTag {
				if delete(e.unacked, tag); !e.mayGo[tag] {
					t.Fatalf("message %d is acknowledged without a confirm", tag)
				}
			}
		}
	}
	if count != before-len(e.unacked) || e.open != len(e.unacked) {
		t.Fatalf("settled %d and left %d, want %d and %d", count, e.open, before-len(e.unacked), len(e.unacked))
	}
}

func TestOnlyConfirmedMessagesAreAcknowledgedAndAllAreInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := &ends{ledger: newLedger(), unacked: map[uint64]bool{}, mayGo: map[uint64]bool{}, unsure: map[uint64]uint64{}}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": e.deliver,
			"publish": e.publish,
			"answer": func(t *rapid.T) {
				e.confirm(t, rapid.Uint64Range(min(1, e.published), e.published).Draw(t, "number"), rapid.Bool().Draw(t, "multiple"), rapid.Bool().Draw(t, "ok"))
			},
			"acknowledge": func(t *rapid.T) { e.acknowledge(t, rapid.Bool().Draw(t, "all")) },
			"reconnect": func(*rapid.T) {
				e.recall()
				e.published, e.unsure = 0, map[uint64]uint64{}
			},
		})
		for range e.delivered + 2 {
			e.publish(t)
			e.confirm(t, e.published, true, true)
			e.acknowledge(t, false)
		}
		if len(e.unacked) > 0 || e.bytes != 0 {
			t.Fatalf("%v are left, in %d bytes", e.unacked, e.bytes)
		}
	})
}

func TestAConfirmOfWhatWasNeverPublishedIsAnError(t *testing.T) {
	l := newLedger()
	if _, err := l.answer(1, true, true); err == nil {
		t.Error("it was taken")
	}
}

// A migration holds back its last acks until all messages have come, for which the reader needs room.
func TestAConfirmedMessageTakesNoRoomWhileItsAckWaits(t *testing.T) {
	s := newSession(&Job{Counters: new(Counters)}, Source{}, wire.FrameMinSize)
	buffer := memory.Get(128)
	buffer.Bytes = append(buffer.Bytes, "frames"...)
	s.ledger.add(buffer, []entry{{end: 6}})
	s.ledger.take(nil)
	if err := s.answer(1, false, true); err != nil {
		t.Fatal(err)
	}
	if acks, _ := s.settle(nil, 0, false); len(acks) > 0 || s.ledger.bytes > 0 || len(s.room) == 0 {
		t.Errorf("%d bytes of acks, %d bytes held and %d calls to the reader, want 0, 0 and 1", len(acks), s.ledger.bytes, len(s.room))
	}
}
