package wire

import (
	"bytes"
	"iter"
	"slices"
	"strings"
)

// NestingMax is how deep tables and arrays may nest, the outermost table included.
const NestingMax = 64

// Table is an encoded field table without its length prefix. Each entry is
//
//	name length (1) | name | kind (1) | length (4), for some kinds | data
//
// The nil Table is empty. Readers treat a malformed entry as the end of the
// table; [Table.Validate] reports it.
type Table []byte

// Validate checks that t is well formed at every depth.
func (t Table) Validate() error { return validate(t, true, 1) }

// validate checks the entries of a table, or the unnamed items of an array.
func validate(b []byte, named bool, depth int) error {
	if depth > NestingMax {
		return Errorf(FrameError, "field table nests deeper than the limit of %d levels", NestingMax)
	}
	for len(b) > 0 {
		if named {
			b = b[min(1+int(b[0]), len(b)):]
		}
		size := valueSize(b)
		if size == 0 {
			if len(b) > 0 && encodedSizes[b[0]] == 0 {
				return Errorf(FrameError, "field table holds a value of the unknown type %q", b[0])
			}
			return Errorf(FrameError, "field table ends in the middle of an entry")
		}
		if kind := Kind(b[0]); kind == KindTable || kind == KindArray {
			if err := validate(b[5:size], kind == KindTable, depth+1); err != nil {
				return err
			}
		}
		b = b[size:]
	}
	return nil
}

// first returns where the name and the value of t's first entry end.
// The latter is 0 if there is no such entry.
func (t Table) first() (nameEnd, end int) {
	if len(t) == 0 || int(t[0]) >= len(t) {
		return 0, 0
	}
	nameEnd = 1 + int(t[0])
	if size := valueSize(t[nameEnd:]); size > 0 {
		end = nameEnd + size
	}
	return nameEnd, end
}

// All yields each name and value in order, both borrowed.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := t; ; {
			nameEnd, end := rest.first()
			if end == 0 || !yield(rest[1:nameEnd:nameEnd], valueOf(rest[nameEnd:end])) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Get returns the first value of the given name, borrowed.
func (t Table) Get(name string) (Value, bool) {
	for {
		nameEnd, end := t.first()
		if end == 0 {
			return Value{}, false
		}
		if string(t[1:nameEnd]) == name {
			return valueOf(t[nameEnd:end]), true
		}
		t = t[end:]
	}
}

// Append adds an entry, in the manner of the built-in append, whether or not
// the name is taken. Tables from this package's decoders have no spare
// capacity, so appending to one never overwrites the input.
func (t Table) Append(name string, v Value) Table {
	return v.AppendTo(appendShortString(t, name))
}

// Without returns a copy of t, never nil, that has no entry of the given name.
func (t Table) Without(name string) Table {
	kept := make(Table, 0, len(t))
	for {
		nameEnd, end := t.first()
		if end == 0 {
			return kept
		}
		if string(t[1:nameEnd]) != name {
			kept = append(kept, t[:end]...)
		}
		t = t[end:]
	}
}

// Canonical returns a copy of t sorted by name, or nil if t is empty. Two
// bindings have the same arguments if their canonical tables are the same
// bytes: as in RabbitMQ, integer width and order within nested tables count.
func (t Table) Canonical() Table {
	var entries []Table
	for _, end := t.first(); end > 0; _, end = t.first() {
		entries, t = append(entries, t[:end]), t[end:]
	}
	// Stable, so that Get finds the same one of several entries with one name.
	slices.SortStableFunc(entries, func(a, b Table) int {
		return bytes.Compare(a[1:1+int(a[0])], b[1:1+int(b[0])])
	})
	return slices.Clip(slices.Concat(entries...))
}

// String renders the table for a message to people.
func (t Table) String() string {
	var texts []string
	for name, v := range t.All() {
		texts = append(texts, string(name)+": "+v.String())
	}
	return "{" + strings.Join(texts, ", ") + "}"
}
