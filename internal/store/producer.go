package store

import (
	"maps"

	"github.com/kancilmq/kancil/internal/varint"
)

// A Stamp names a batch from another node, which sends it again if it hears no
// answer. A node's batches come one at a time, in order. The zero value is no stamp.
type Stamp struct {
	Node   uint64
	Run    uint64 // rises whenever the node starts afresh
	Number uint64 // rises with each batch of a run
}

// A producer is how far a node's batches have got. Those before the latest are
// done, since the journal drops only a tail.
type producer struct {
	latest  Stamp
	shares  []share           // of the latest
	refused map[uint64]uint64 // for each owner, the number of the last batch of which it refused any
}

// A share says that an owner has dealt with so many of a batch's messages.
type share struct {
	owner uint64
	count uint32
}

// refusalsMax bounds the refusals kept. No node has that many batches unanswered.
const refusalsMax = 1 << 20

// progress notes a share. It changes nothing that already reflects it.
func (s *Store) progress(stamp Stamp, refused bool, shares ...share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.producers[stamp.Node]
	switch {
	case p == nil || stamp.Run > p.latest.Run:
		p = &producer{latest: stamp}
		s.producers[stamp.Node] = p
	case stamp.Run < p.latest.Run:
		return
	case stamp.Number > p.latest.Number:
		if stamp.Number/refusalsMax != p.latest.Number/refusalsMax {
			maps.DeleteFunc(p.refused, func(_, number uint64) bool { return number+refusalsMax < stamp.Number })
		}
		p.latest, p.shares = stamp, p.shares[:0]
	}
	if stamp == p.latest {
		p.shares = append(p.shares, shares...)
	}
	if refused {
		if p.refused == nil {
			p.refused = map[uint64]uint64{}
		}
		p.refused[shares[0].owner] = max(p.refused[shares[0].owner], stamp.Number)
	}
}

// Repeats reports whether a batch may have come before.
func (s *Store) Repeats(stamp Stamp) bool {
	if stamp == (Stamp{}) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.producers[stamp.Node]
	return p != nil && (stamp.Run < p.latest.Run || stamp.Run == p.latest.Run && stamp.Number <= p.latest.Number)
}

// Had returns how many messages of a batch that Repeats the log's owner has dealt
// with, and whether it may have refused any of those.
func (l *Log) Had(b *Batch) (count int, doubtful bool) {
	s, stamp := l.store, b.Stamp
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.producers[stamp.Node]
	if p == nil {
		return 0, false
	}
	doubtful = stamp.Run < p.latest.Run || p.refused[l.id.Owner] >= stamp.Number
	if stamp != p.latest {
		return b.Len(), doubtful
	}
	for _, sh := range p.shares {
		if sh.owner == l.id.Owner {
			count = max(count, int(sh.count))
		}
	}
	return count, doubtful
}

// Progress notes that the log's owner has dealt with some messages of a batch, in
// ways of its own. The owner's group must be open around this and those changes.
func (l *Log) Progress(stamp Stamp, count int, refused bool) {
	l.store.progress(stamp, refused, share{l.id.Owner, uint32(count)})
	if l.store.options.Replicated {
		l.joinGroup()
		head := varint.Append(appendStamp([]byte{kindProgress}, stamp), l.id.Owner, uint64(count), varint.Bit(refused))
		_ = l.store.record(head, nil, nil, nil) // the group's other records fail too
	}
}

func appendStamp(b []byte, stamp Stamp) []byte {
	return varint.Append(b, stamp.Node, stamp.Run, stamp.Number)
}

func (d *decoder) stamp() Stamp { return Stamp{d.Number(), d.Number(), d.Number()} }

func (rec *recovery) applyProgress(d *decoder) {
	stamp, sh, refused := d.stamp(), share{d.Number(), d.Uint32()}, d.Flag()
	if !d.Bad {
		rec.hold(sh.owner, func() { rec.store.progress(stamp, refused, sh) })
	}
}

// addProducers must come before the logs. Their locks then see the end of any
// group that a producer's progress is part of.
func (w *checkpointWriter) addProducers(s *Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.producers {
		at := p.latest
		for owner, number := range p.refused {
			w.item(itemProgress, at.Node, at.Run, number, owner, 0, 1)
		}
		for _, sh := range p.shares {
			w.item(itemProgress, at.Node, at.Run, at.Number, sh.owner, uint64(sh.count), 0)
		}
	}
}
