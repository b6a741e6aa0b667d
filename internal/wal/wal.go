// Package wal keeps one directory of records: a log that makes a batch of them
// durable with one sync, packs of records moved out of old log files, and a
// checkpoint.
//
//	0000000007.log    records of the log; the highest is active, the others sealed
//	0000000008.pack   records that the owner moved; never replayed
//	0000000003.spare  a removed log file, waiting to be overwritten
//	checkpoint        the owner's state as of one index
//	*.tmp             unfinished; deleted by Open
//
// Invariant: a record for which Commit returned, or which Replay delivered,
// survives power loss. Publisher confirms rely on this. If its bytes are damaged
// later, that is reported, with one exception that no log can avoid: after a
// crash, damage to the very last batch looks like a write that was cut short.
//
// Every file is written and synced under a provisional name and then renamed, so
// one that has its proper name has a sound header.
//
// A Log has three kinds of caller, which run concurrently: one writer (Commit,
// Last, Replay, Close), one maintainer (checkpoints, packs, Remove, TrimSpares)
// and any number of readers. They share one mutex, never held across a disk call.
package wal

import (
	"errors"
	"fmt"
	"time"
)

// An Index numbers the records of a log, from 1 and without gaps.
type Index uint64

// A Term numbers the periods in which one owner appended to a log.
type Term uint64

// A FileID names a log file or a pack. IDs start at 1, and one that a checkpoint
// or another file could name is not used again.
type FileID uint32

// A Position says where a record lies.
type Position struct {
	File   FileID
	Offset uint32 // of the record's framing, which its data follows
	Size   uint32 // of the record's data
}

// A Record is one entry of the log.
type Record struct {
	Index    Index
	Term     Term
	Position Position
	Data     []byte
	// Begins says that another writer goes on from here, though the term may not change.
	// Only a replicated journal sets it.
	Begins bool
}

const (
	// RecordOverhead is the number of bytes of framing per record.
	RecordOverhead = 24

	// RecordBytesMax is the most data that a record can hold.
	RecordBytesMax = 16 << 20

	fileBytesDefault  = 16 << 20
	fileBytesMax      = 1 << 30
	spareFilesDefault = 8
)

// Options tune a Log. They may differ from one Open to the next.
type Options struct {
	// FileBytes is the size at which a log file is full; its last batch may
	// overshoot. The default is 16 MiB and the limit 1 GiB.
	FileBytes int

	// SpareFiles is the most removed log files to keep for overwriting. The
	// default is 8, and a negative number means none.
	SpareFiles int

	// Committed, if set, is told how long each Commit took.
	Committed func(time.Duration)
}

func (o Options) withDefaults() (Options, error) {
	if o.FileBytes < 0 || o.FileBytes > fileBytesMax {
		return o, fmt.Errorf("log file size %d is not between 0 and %d bytes", o.FileBytes, fileBytesMax)
	}
	if o.FileBytes == 0 {
		o.FileBytes = fileBytesDefault
	}
	if o.SpareFiles == 0 {
		o.SpareFiles = spareFilesDefault
	}
	return o, nil
}

var (
	// ErrDamaged means that data which had been synced is altered or missing.
	ErrDamaged = errors.New("stored data is damaged")

	// ErrVersion means that a file has a format that this version cannot read.
	ErrVersion = errors.New("unknown file format")

	// ErrRemoved means that the log has no file with the given ID, or no longer.
	ErrRemoved = errors.New("no such file in the log")

	// ErrFull means that a pack cannot take another record.
	ErrFull = errors.New("the pack is full")

	// ErrClosed means that a log is closed, or a pack finished or aborted.
	ErrClosed = errors.New("already closed")
)

const damageCure = "check the disk, then restore the data directory from a backup"

func damaged(path string, offset int64, what string) error {
	return fmt.Errorf("%w: %s at offset %d: %s; %s", ErrDamaged, path, offset, what, damageCure)
}

func missing(path, why string) error {
	return fmt.Errorf("%w: %s is missing, %s; %s", ErrDamaged, path, why, damageCure)
}
