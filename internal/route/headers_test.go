package route

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/wire"
)

func TestHeadersModes(t *testing.T) {
	one := func(v wire.Value) wire.Table { return wire.Table{}.Append("a", v) }
	for name, c := range map[string]struct {
		arguments, headers wire.Table
		want               int
	}{
		"all is the default":      {texts("a", "1", "b", "2"), texts("a", "1"), 0},
		"all, in another order":   {texts("a", "1", "b", "2"), texts("c", "3", "b", "2", "a", "1"), 1},
		"all of nothing":          {texts("x-match", "all"), nil, 1},
		"any of nothing":          {texts("x-match", "any"), texts("x-match", "any"), 0},
		"any":                     {texts("x-match", "any", "a", "1", "b", "2"), texts("b", "2"), 1},
		"all skips x-":            {texts("x-a", "1"), nil, 1},
		"any skips x-":            {texts("x-match", "any", "x-a", "1"), texts("x-a", "1"), 0},
		"all-with-x":              {texts("x-match", "all-with-x", "x-a", "1"), nil, 0},
		"any-with-x":              {texts("x-match", "any-with-x", "x-a", "1"), texts("x-a", "1"), 1},
		"void, present":           {one(wire.Void()), texts("a", ""), 1},
		"void, absent":            {one(wire.Void()), texts("b", ""), 0},
		"integers across widths":  {one(wire.Int(1)), one(wire.Value{Kind: wire.KindInt8, Data: []byte{1}}), 1},
		"an integer is no double": {one(wire.Int(1)), one(wire.Float(1)), 0},
	} {
		r := newRouter(t, Headers, nil)
		bind(t, r, binding(1, "ignored", c.arguments))
		if got := r.Route(&Message{Properties: withHeaders(t, c.headers)}, nil); len(got) != c.want {
			t.Errorf("%s: %d matches, want %d", name, len(got), c.want)
		}
	}
}

func TestHeadersRefusesOtherModes(t *testing.T) {
	r := newRouter(t, Headers, nil)
	wantRefusal(t, r.Bind(binding(1, "", texts("x-match", "foo", "a", "1"))),
		`Invalid x-match field value <<"foo">>; expected all, any, all-with-x, or any-with-x`)
	wantRefusal(t, r.Bind(binding(1, "", wire.Table("\x07x-matchI\x00\x00\x00\x03"))),
		"Invalid x-match field type signedint (value 3); expected longstr")
	if !r.(*headers[int]).root.isLeaf() {
		t.Error("a refused binding left nodes behind")
	}
}

func headersMatch(b *Binding[int], m *Message) bool {
	mode := "all"
	if v, ok := b.Arguments.Get("x-match"); ok {
		mode = v.String()
	}
	var results []bool
	for name, want := range b.Arguments.All() {
		if string(name) == "x-match" || strings.HasPrefix(string(name), "x-") && !strings.HasSuffix(mode, "-with-x") {
			continue
		}
		got, ok := m.Properties.Headers().Get(string(name))
		results = append(results, ok && (want.Kind == wire.KindVoid || want.Equal(got)))
	}
	if strings.HasPrefix(mode, "all") {
		return !slices.Contains(results, false)
	}
	return slices.Contains(results, true)
}

func TestHeadersAgreesWithAPlainScan(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "x-a", "c", ""})
	values := rapid.SampledFrom([]wire.Value{
		wire.Int(1), wire.Void(), {Kind: wire.KindUint8, Data: []byte{1}}, wire.String("1"),
		{Kind: wire.KindBytes, Data: []byte("1")}, wire.Bool(true), wire.Float(1), wire.Array(wire.Int(1)),
	})
	draw := func(t *rapid.T, sizeMax int) (table wire.Table) { // names may repeat
		for range rapid.IntRange(0, sizeMax).Draw(t, "size") {
			table = table.Append(names.Draw(t, "name"), values.Draw(t, "value"))
		}
		return table
	}
	model{
		kind: Headers,
		drawBinding: func(t *rapid.T, queue int) *Binding[int] {
			arguments := draw(t, 3)
			if mode := rapid.SampledFrom([]string{"", "any", "all", "all-with-x", "any-with-x"}).Draw(t, "mode"); mode != "" {
				arguments = arguments.Append("x-match", wire.String(mode))
			}
			return binding(queue, "", arguments)
		},
		drawMessage: func(t *rapid.T, m *Message) { m.Properties = withHeaders(t, draw(t, 7)) },
		matches:     headersMatch,
		mayRepeat:   true,
	}.check(t, func(r Router[int]) bool { return r.(*headers[int]).root.isLeaf() })
}

// A route that looked at every binding would keep this test busy for minutes.
func TestHeadersFindsOneAmongManySimilarBindings(t *testing.T) {
	const count = 20_000
	for _, headersOf := range []func(id string) wire.Table{
		func(id string) wire.Table { return texts("a", id, "b", "same", "c", "same") },
		func(id string) wire.Table { return texts("a", "same", "b", "same", "c", id) },
		func(id string) wire.Table { return texts("a", "same", "b"+id, "same") },
	} {
		r := newRouter(t, Headers, nil)
		for i := range count {
			bind(t, r, binding(i, "", headersOf(strconv.Itoa(i))))
		}
		var m Message
		for i := range count {
			m.Properties = withHeaders(t, headersOf(strconv.Itoa(i)))
			if got := r.Route(&m, nil); !slices.Equal(got, []int{i}) {
				t.Fatalf("%v went to %v", m.Properties.Headers(), got)
			}
		}
	}
}
