package wire

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTableBehavesLikeAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(anyShortString, 1, 6, rapid.ID).Draw(t, "names")
		model := map[string]Value{}
		for _, name := range names {
			model[name] = drawValue(t, 2)
		}
		build := func(names []string) (table Table) {
			for _, name := range names {
				table = table.Append(name, model[name])
			}
			return table
		}
		table := build(names)
		must(t, table.Validate())

		var listed []string
		for name, v := range table.All() {
			listed = append(listed, string(name))
			got, ok := table.Get(string(name))
			if want := model[string(name)]; !ok || !reflect.DeepEqual(got, v) || v.Kind != want.Kind || !bytes.Equal(v.Data, want.Data) {
				t.Fatalf("%q: All gave %v and Get %v, want %v", name, v, got, want)
			}
		}
		if !slices.Equal(listed, names) {
			t.Fatalf("listed %q, want %q", listed, names)
		}
		if got, want := table.Canonical(), build(slices.Sorted(maps.Keys(model))); !bytes.Equal(got, want) {
			t.Fatalf("Canonical = %v, want %v", got, want)
		}
		without := table.Without(names[0])
		if _, ok := without.Get(names[0]); ok || without == nil || !bytes.Equal(without, build(names[1:])) {
			t.Fatalf("Without(%q) = %v", names[0], without)
		}
	})
}

func TestRepeatedNames(t *testing.T) {
	table := Table{}.Append("b", Int(2)).Append("a", Int(0)).Append("b", Int(1))
	if v, _ := table.Get("b"); v.String() != "2" {
		t.Errorf("Get = %v, want the first", v)
	}
	if got := table.Canonical().String(); got != "{a: 0, b: 2, b: 1}" {
		t.Errorf("Canonical = %s", got)
	}
	if got := table.Without("b").String(); got != "{a: 0}" {
		t.Errorf("Without = %s", got)
	}
}

func TestMalformedTables(t *testing.T) {
	for table, cause := range map[string]string{
		"\x05ab":                       "middle of an entry",
		"\x01a":                        "middle of an entry",
		"\x01aI\x00":                   "middle of an entry",
		"\x01aS\x00\x00":               "middle of an entry",
		"\x01aS\xff\xff\xff\xffab":     "middle of an entry",
		"\x01aA\x00\x00\x00\x01t\x00V": "middle of an entry",
		"\x01aU\x00\x01":               "unknown type 'U'",
		"\x01aF\x00\x00\x00\x02\x00?":  "unknown type '?'",
	} {
		wantFrameError(t, Table(table).Validate(), cause)
	}
}

func TestNestingIsLimited(t *testing.T) {
	for _, wrap := range []func(Value) Value{
		func(v Value) Value { return Array(v) },
		func(v Value) Value { return Nested(Table{}.Append("", v)) },
	} {
		v := Void()
		for range NestingMax - 1 {
			v = wrap(v)
		}
		must(t, Table{}.Append("a", v).Validate())
		wantFrameError(t, Table{}.Append("a", wrap(v)).Validate(), "limit of 64")
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(Table{}.Append("b", Array(Int(1), Nested(Table("\x01aV")))).Append("a", String("s"))))
	f.Fuzz(func(t *testing.T, b []byte) {
		table := Table(b)
		var rebuilt Table
		for name, v := range table.All() { // safe even if malformed
			rebuilt = rebuilt.Append(string(name), v)
			if !v.Equal(Value{v.Kind, bytes.Clone(v.Data)}) {
				t.Fatalf("%v differs from itself", v)
			}
		}
		if text := table.String(); table.Validate() == nil && !bytes.Equal(rebuilt, table) {
			t.Fatalf("%s rebuilt as %x", text, []byte(rebuilt))
		}
		if got := table.Canonical(); len(got) != len(rebuilt) {
			t.Fatalf("Canonical = %x", []byte(got))
		}
	})
}
