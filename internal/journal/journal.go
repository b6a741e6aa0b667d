// Package journal is the seam between a state machine and whatever makes its
// records last: an ordered log to which the machine appends, and from which it
// learns what is committed.
//
// Invariant: records commit in order, and a record that was reported as
// committed is replayed by every later Start that begins before it. Records
// that were not yet committed may be dropped, but only as a whole tail.
package journal

import "github.com/kancilmq/kancil/internal/wal"

// A Machine is the owner of a journal. Calls to it never overlap.
type Machine interface {
	// Apply replays a committed record during Start. Its Data is valid only
	// during the call. An error ends Start. A replicated journal has records of
	// its own, which come with no Data; a machine's never start with a zero.
	Apply(record wal.Record) error

	// Committed reports that len(at) appended records, from first on, are
	// committed, and where each lies in this node's files. The slice is valid
	// only during the call, which may Append and Flush.
	Committed(first wal.Index, at []wal.Position)

	// Dropped reports that no record beyond those reported will be reported.
	// They may or may not be replayed. The journal ignores appends until the
	// next Start, which must come from another goroutine. If the cause is a
	// failed disk, that Start fails too.
	Dropped(cause error)
}

// A Journal orders and commits the records of one Machine.
type Journal interface {
	// Start replays every committed record after the given index and begins a
	// new term. It returns the index of the last record that exists.
	Start(after wal.Index, machine Machine) (last wal.Index, err error)

	// Append copies head and body into one record and returns its index. It
	// does no I/O, never waits and never calls the machine, so it may be called
	// under a lock. The record commits within a few milliseconds.
	Append(head, body []byte) wal.Index

	// Flush starts to commit what has been appended without that delay. Like
	// Append, it does not wait.
	Flush()

	// Files returns this node's files, to read records back, keep checkpoints
	// and reclaim space.
	Files() *wal.Log

	// Close commits and reports what has been appended, then closes the files.
	// It returns the error, if any, that stopped the journal from committing.
	Close() error
}
