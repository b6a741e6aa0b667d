package catalog

import (
	"bytes"
	"fmt"

	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A record is a field table with an entry for each change: the entry's name is
// the operation, and its value a table of the fields that are not zero.
const (
	opIssue        = "issue"  // queue ids up to id have been used
	opPut          = "put"    // a document
	opRemove       = "remove" // a document, and all that belongs to it
	opAddExchange  = "add-exchange"
	opDropExchange = "drop-exchange" // and its bindings
	opAddQueue     = "add-queue"
	opDropQueue    = "drop-queue" // and its bindings
	opPutGroup     = "put-group"
	opDropGroup    = "drop-group"
	opPause        = "pause"
	opBind         = "bind"
	opUnbind       = "unbind"
	opRoster       = "roster" // of a cluster, as its document
)

// A change is an outcome. Applying it decides nothing: what follows from it,
// such as the end of an auto-delete exchange, is another change.
type change struct {
	op    string
	vhost string
	name  string  // of the exchange or queue; in a binding, of the source
	id    QueueID // of the queue, or of the exchange's holder

	kind       string // of exchange or document
	document   string
	paused     bool
	durable    bool
	autoDelete bool
	internal   bool
	arguments  wire.Table

	destination string
	toExchange  bool
	key         string // or the name of a group

	// Only in a cluster.
	home  uint64 // of the queue or the holder: a shard, or a run
	owner OwnerID

	// Only in a request.
	ifUnused bool
	restates bool // a group's rules, though there may be none

	// Not stored.
	index wal.Index // of its record, while that may be uncommitted
}

type field[T string | bool | uint64] struct {
	name  string
	value *T
}

func (ch *change) fields() ([6]field[string], [7]field[bool]) {
	return [...]field[string]{{"vhost", &ch.vhost}, {"name", &ch.name}, {"kind", &ch.kind}, {"destination", &ch.destination}, {"key", &ch.key}, {"document", &ch.document}},
		[...]field[bool]{{"durable", &ch.durable}, {"auto-delete", &ch.autoDelete}, {"internal", &ch.internal}, {"to-exchange", &ch.toExchange}, {"paused", &ch.paused},
			{"if-unused", &ch.ifUnused}, {"restates", &ch.restates}}
}

func (ch *change) numbers() [3]field[uint64] {
	return [...]field[uint64]{{"id", (*uint64)(&ch.id)}, {"home", &ch.home}, {"owner", (*uint64)(&ch.owner)}}
}

func (ch *change) appendTo(record wire.Table) wire.Table {
	t := make(wire.Table, 0, 128)
	texts, flags := ch.fields()
	for _, f := range texts {
		if *f.value != "" {
			t = t.Append(f.name, wire.String(*f.value))
		}
	}
	for _, f := range flags {
		if *f.value {
			t = t.Append(f.name, wire.Bool(true))
		}
	}
	for _, f := range ch.numbers() {
		if *f.value != 0 {
			t = t.Append(f.name, wire.Int(int64(*f.value)))
		}
	}
	if len(ch.arguments) > 0 {
		// As bytes, so that the limit on nesting stays the client's to use.
		t = t.Append("arguments", wire.Value{Kind: wire.KindBytes, Data: ch.arguments})
	}
	return record.Append(ch.op, wire.Nested(t))
}

func decodeChange(op []byte, value wire.Value) (change, error) {
	ch := change{op: string(op)}
	t, _ := value.Table()
	texts, flags := ch.fields()
	for name, v := range t.All() {
		data, _ := v.Bytes()
		for _, f := range texts {
			if f.name == string(name) {
				*f.value = string(data)
			}
		}
		for _, f := range flags {
			if f.name == string(name) {
				*f.value, _ = v.Bool()
			}
		}
		for _, f := range ch.numbers() {
			if f.name == string(name) {
				n, _ := v.Int()
				*f.value = uint64(n)
			}
		}
		if string(name) == "arguments" {
			ch.arguments = bytes.Clone(data)
		}
	}
	return ch, ch.arguments.Validate()
}

// replay applies a record from the journal or from a checkpoint.
func (c *Catalog) replay(record []byte, index wal.Index) error {
	return eachChange(record, func(ch change) error {
		ch.index = index
		return c.applyLocked(ch)
	})
}

func eachChange(record []byte, visit func(change) error) error {
	if err := wire.Table(record).Validate(); err != nil {
		return err
	}
	for op, value := range wire.Table(record).All() {
		ch, err := decodeChange(op, value)
		if err == nil {
			err = visit(ch)
		}
		if err != nil {
			return fmt.Errorf("%q of %q: %w", op, ch.name, err)
		}
	}
	return nil
}

// applyLocked makes a change, or fails and changes nothing.
func (c *Catalog) applyLocked(ch change) error {
	c.effects.wake = c.changed
	switch ch.op {
	case opIssue:
		c.issueLocked(ch.id)
		return nil
	case opRoster:
		return c.applyRosterLocked(ch)
	case opPut, opRemove:
		return c.applyDocumentLocked(ch)
	}
	v := c.VHost(ch.vhost)
	if v == nil {
		return fmt.Errorf("no vhost %q", ch.vhost)
	}
	defer v.version.Add(1) // afterwards, so that a route found meanwhile is not kept
	switch ch.op {
	case opAddExchange:
		return v.addExchangeLocked(ch)
	case opDropExchange:
		return v.dropExchangeLocked(ch.name)
	case opAddQueue:
		return v.addQueueLocked(ch)
	case opDropQueue:
		return v.dropQueueLocked(ch.name)
	case opPutGroup:
		return v.putGroupLocked(ch)
	case opDropGroup:
		return v.dropGroupLocked(ch)
	case opPause:
		return v.pauseLocked(ch)
	case opBind:
		return v.bindLocked(ch)
	case opUnbind:
		return v.unbindLocked(ch)
	}
	return fmt.Errorf("unknown operation %q", ch.op)
}
