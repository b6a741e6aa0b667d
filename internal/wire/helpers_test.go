package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"flag"
	"log"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the properties; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantFrameError(t failer, err error, detail string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != FrameError || !strings.Contains(e.Detail, detail) {
		t.Fatalf("got error %v, want a frame error that mentions %q", err, detail)
	}
}

func unhex(t failer, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(text)
	must(t, err)
	return b
}

// onlyFrame parses b, which must be exactly one frame.
func onlyFrame(t failer, b []byte) Frame {
	t.Helper()
	var f Frame
	if n, err := f.Parse(b, len(b)); n != len(b) || err != nil {
		t.Fatalf("Parse(%x) = %d, %v; want %d", b, n, err, len(b))
	}
	return f
}

// usedBuffer returns an empty buffer whose capacity is not zeroed, like one from a pool.
func usedBuffer() []byte { return bytes.Repeat([]byte{0xAA}, 2048)[:0] }

var (
	anyShortString = rapid.OneOf(rapid.StringN(0, -1, 12), rapid.Just(strings.Repeat("\xff", ShortStringMax)))
	fixedSizes     = map[Kind]int{
		'V': 0, 't': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'f': 4, 'D': 5, 'l': 8, 'L': 8, 'd': 8, 'T': 8,
	}
)

func drawValue(t *rapid.T, depth int) Value {
	kinds := []Kind("VtbBsuIifDlLdTSx")
	if depth > 0 {
		kinds = append(kinds, KindTable, KindArray)
	}
	kind := rapid.SampledFrom(kinds).Draw(t, "kind")
	if kind == KindTable {
		return Nested(drawTable(t, depth-1))
	}
	if kind == KindArray {
		items := make([]Value, rapid.IntRange(0, 3).Draw(t, "items"))
		for i := range items {
			items[i] = drawValue(t, depth-1)
		}
		return Array(items...)
	}
	size, fixed := fixedSizes[kind]
	if !fixed {
		size = rapid.IntRange(0, 20).Draw(t, "size")
	}
	return Value{kind, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "data")}
}

func drawTable(t *rapid.T, depth int) Table {
	table := Table{}
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		table = table.Append(anyShortString.Draw(t, "name"), drawValue(t, depth))
	}
	return table
}
