package wal

import (
	"fmt"
	"math"
)

// A Pack is a file being filled with data that the owner moves out of old files.
// It ends with Finish or Abort, and vanishes if the process ends before that.
type Pack struct {
	draft *draft
}

// CreatePack starts a pack.
func (l *Log) CreatePack() (*Pack, error) {
	id, err := l.newID()
	if err != nil {
		return nil, err
	}
	d, err := l.newDraft(header{kind: kindPack, id: id}, l.path(id, suffixTemporary))
	if err != nil {
		return nil, err
	}
	return &Pack{d}, nil
}

// ID returns the ID of the pack's file.
func (p *Pack) ID() FileID { return p.draft.header.id }

// Bytes returns the size of the pack so far.
func (p *Pack) Bytes() int64 { return p.draft.end() }

// Append copies data into a record, which can be read after Finish. It refuses
// with ErrFull to grow the pack beyond 4 GiB; after any other error, Finish fails.
func (p *Pack) Append(data []byte) (Position, error) {
	offset := p.draft.end()
	if offset+RecordOverhead+int64(len(data)) > math.MaxUint32 {
		return Position{}, fmt.Errorf("%s: %w", p.draft.path, ErrFull)
	}
	if err := p.draft.append(data); err != nil {
		return Position{}, err
	}
	return Position{p.ID(), uint32(offset), uint32(len(data))}, nil
}

// Finish makes the pack durable and readable. From then on it is among Files,
// also after a restart and whether or not a checkpoint names it. If Finish fails,
// the pack is aborted, though the next Open may yet find it whole.
func (p *Pack) Finish() error {
	d := p.draft
	d.header.last = d.count
	if err := d.finish(); err != nil {
		return err
	}
	d.log.publish(d.header)
	return nil
}

// Abort discards the pack. After Finish it does nothing, so it can be deferred.
func (p *Pack) Abort() { p.draft.abort() }
