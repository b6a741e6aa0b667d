package store

import (
	"fmt"
	"math/bits"

	"github.com/kancilmq/kancil/internal/varint"
	"github.com/kancilmq/kancil/internal/wal"
)

// A checkpoint is the index of every log: where its runs lie and which of their
// messages are gone. It holds no messages. Its records are lists of items:
//
//	log   log, dropped, mark        the log that the next items belong to
//	run   first, span, large body's id or 0,
//	      file, offset, record size, block size, shared,
//	      messages stored, their body bytes, their earliest expiry, the first's time,
//	      n, n words of the bitmap of what is gone (n is 0 or covers the span)
//	view                            the log is one
//	span  first, span, n, n words   a run of a view
//	count message, deliveries
//	progress                        as the record of that name
//	end   the number that the log's next message gets
//
// Logs are copied one at a time while they change, after noting the last
// committed index. Replay starts from that index, and so sees again some
// records that the copy reflects already.
const (
	itemLog = iota + 1
	itemRun
	itemEnd
	itemCount
	itemView
	itemSpan
	itemProgress
)

const checkpointRecordBytes = 64 << 10

// A survey is what a checkpoint saw of the files.
type survey struct {
	index     wal.Index
	liveBytes map[wal.FileID]int64 // has every file that any run names
	bytes     int64                // the checkpoint's own size
}

// checkpoint replaces the last checkpoint.
func (s *Store) checkpoint() (*survey, error) {
	s.journaled.Store(0)
	s.freed.Store(0)
	s.mu.Lock()
	sv := &survey{index: s.committed, liveBytes: map[wal.FileID]int64{}}
	s.mu.Unlock()

	err := s.files.WriteCheckpoint(sv.index, func(emit func([]byte) error) error {
		w := checkpointWriter{survey: sv}
		if s.options.Replicated {
			w.addProducers(s)
		}
		for _, l := range s.allLogs() {
			l.owner.Lock()
			w.addLog(l)
			l.owner.Unlock()
			if err := w.emitFull(emit); err != nil {
				return err
			}
		}
		w.cut()
		if err := w.emitFull(emit); err != nil {
			return err
		}
		// The copy may reflect removals that are not committed, and counts
		// only once they are.
		return s.Sync()
	})
	if err != nil {
		return nil, fmt.Errorf("writing a checkpoint of the messages: %w", err)
	}
	return sv, nil
}

type checkpointWriter struct {
	*survey
	full    [][]byte
	filling []byte
}

func (w *checkpointWriter) cut() {
	if len(w.filling) > 0 {
		w.full, w.filling = append(w.full, w.filling), nil
	}
}

func (w *checkpointWriter) emitFull(emit func([]byte) error) error {
	for _, record := range w.full {
		w.bytes += int64(len(record))
		if err := emit(record); err != nil {
			return err
		}
	}
	w.full = nil
	return nil
}

func (w *checkpointWriter) item(numbers ...uint64) {
	if len(w.filling) > checkpointRecordBytes {
		w.cut()
	}
	w.filling = varint.Append(w.filling, numbers...)
}

func (w *checkpointWriter) addLog(l *Log) {
	if l.stored {
		w.item(itemLog, l.id.Owner, l.id.Lane, varint.Bit(l.dropped), uint64(l.mark))
		if l.view != nil {
			w.item(itemView)
		}
	}
	// The copy ends before the first durable run that has no place yet. Its
	// record, and those of all later ones, will be replayed.
	next := l.next
	for i := range l.runs {
		r := &l.runs[i]
		switch {
		case r.live == 0:
		case l.view != nil:
			if l.stored {
				w.item(itemSpan, uint64(r.first), uint64(r.span))
				w.addMarks(r)
			}
		case r.block.placed.Load():
			w.liveBytes[r.block.at.File] += r.liveBytes() + wal.RecordOverhead
			if r.durable && r.first < next {
				w.addRun(r)
			}
		case r.durable:
			next = min(next, r.first)
		}
	}
	if l.stored {
		for seq, deliveries := range l.counts {
			if seq < next { // a later number may be given to another message
				w.item(itemCount, uint64(seq), uint64(deliveries))
			}
		}
		w.item(itemEnd, uint64(next))
	}
}

func (w *checkpointWriter) addRun(r *run) {
	b := r.block
	w.item(itemRun, uint64(r.first), uint64(r.span), r.large.id(),
		uint64(b.at.File), uint64(b.at.Offset), uint64(b.at.Size), uint64(b.size), varint.Bit(b.shared),
		uint64(b.count), uint64(b.bodyBytes), uint64(b.expires), uint64(b.oldest))
	w.addMarks(r)
}

func (w *checkpointWriter) addMarks(r *run) {
	if r.marks == nil {
		w.filling = varint.Append(w.filling, 0)
		return
	}
	gone, transient := r.plane(planeGone), r.plane(planeTransient)
	w.filling = varint.Append(w.filling, uint64(len(gone)))
	for i := range gone {
		w.filling = varint.Append(w.filling, gone[i]|transient[i])
	}
}

// applyCheckpoint restores the items of one record.
func (rec *recovery) applyCheckpoint(data []byte) error {
	d := newDecoder(data)
	for len(d.Rest) > 0 {
		item := d.Number()
		d.Require(item == itemLog || item == itemProgress || rec.current != nil)
		switch {
		case d.Bad:
		case item == itemLog:
			rec.current = rec.log(d.logID())
			rec.current.dropped, rec.current.mark = d.Flag(), Seq(d.Number())
		case item == itemProgress:
			rec.applyProgress(d)
		case item == itemRun:
			if r, bodyID := decodeRun(d); !d.Bad {
				d.Require(bodyID == 0 || rec.current.id.Lane != bodyLane)
				rec.restore(rec.current, r, bodyID)
			}
		case item == itemView:
			if d.Require(rec.current.id.Lane != bodyLane); !d.Bad {
				rec.current.place(0)
			}
		case item == itemSpan:
			r := run{first: d.seq(), span: uint32(d.UpTo(unmarkedSpanMax)), durable: true, block: marksOnly}
			if decodeMarks(d, &r); !d.Bad {
				rec.restore(rec.current, r, 0)
			}
		case item == itemCount:
			rec.current.setCounts([]Count{{d.seq(), d.Uint32()}})
		case item == itemEnd:
			rec.current.next = max(rec.current.next, d.seq())
		default:
			d.Require(false)
		}
	}
	if d.Bad {
		return errMalformed
	}
	return nil
}

func decodeRun(d *decoder) (r run, bodyID uint64) {
	r = run{first: d.seq(), span: uint32(d.UpTo(spanMax)), durable: true}
	bodyID = d.Number()
	at := wal.Position{File: wal.FileID(d.Uint32()), Offset: d.Uint32(), Size: uint32(d.UpTo(wal.RecordBytesMax))}
	size, shared := int(d.UpTo(uint64(at.Size))), d.Flag()
	r.block = placedBlock(at, size, summary{d.Uint32(), d.Uint32(), int64(d.seq()), int64(d.seq())}, shared)
	decodeMarks(d, &r)
	return r, bodyID
}

func decodeMarks(d *decoder, r *run) {
	r.live = r.span
	words := int(d.UpTo(spanMax))
	d.Require(r.span > 0 && r.block.count > 0 && (words == 0 || words == wordsFor(r.span) && r.span <= spanMax))
	for i := 0; i < words && !d.Bad; i++ {
		word := d.Number()
		d.Require(i*64+bits.Len64(word) <= int(r.span))
		r.plane(planeGone)[i] = word
		r.live -= uint32(bits.OnesCount64(word))
	}
}
