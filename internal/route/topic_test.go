package route

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern     string
		match, miss []string
	}{
		{"", []string{""}, []string{"a", "."}},
		{"*", []string{"a", "*"}, []string{"", ".", "a.b"}},
		{"#", []string{"", ".", "a", "a.b"}, nil},
		{"#.#", []string{"", "a.b"}, nil},
		{"*.*", []string{".", "a.b"}, []string{"", "a"}},
		{"a.*", []string{"a.", "a.b"}, []string{"a", "*.b"}},
		{"a.#", []string{"a", "a.", "a.b.c"}, []string{"ab", "#"}},
		{"c.*", []string{"c.a"}, []string{"c.a.d"}},
		{"a*", []string{"a*"}, []string{"a", "ab"}},
		{"a..b", []string{"a..b"}, []string{"a.b"}},
		{"#.a.b.c", []string{"a.b.c", "a.a.a.a.b.c"}, []string{"a.b.c.c"}},
		{"#.*.#", []string{"a", "a.b.c"}, []string{""}},
		{"#.a.#.b", []string{"a.b", "b.a.a.b.b"}, []string{"b.a"}},
	} {
		r := newRouter(t, Topic, nil)
		bind(t, r, binding(1, c.pattern, nil))
		for want, keys := range [][]string{c.miss, c.match} {
			for _, key := range keys {
				if got := r.Route(&Message{Key: []byte(key)}, nil); len(got) != want {
					t.Errorf("pattern %q, key %q: %d matches, want %d", c.pattern, key, len(got), want)
				}
			}
		}
	}
}

func wordsOf(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || len(key) > 0 && wordsMatch(pattern, key[1:])
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
	}
}

func TestTopicAgreesWithBacktracking(t *testing.T) {
	draw := func(t *rapid.T, words ...string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 7).Draw(t, "words"), ".")
	}
	model{
		kind: Topic,
		drawBinding: func(t *rapid.T, queue int) *Binding[int] {
			return binding(queue, draw(t, "#", "a", "*", "b", ""), nil)
		},
		drawMessage: func(t *rapid.T, m *Message) { m.Key = []byte(draw(t, "a", "b", "", "c", "*", "#")) },
		matches:     func(b *Binding[int], m *Message) bool { return wordsMatch(wordsOf(b.Key), wordsOf(string(m.Key))) },
	}.check(t, func(r Router[int]) bool { return r.(*topic[int]).root.isLeaf() })
}

// Backtracking would not finish this test.
func TestTopicWithManyHashesTakesPolynomialTime(t *testing.T) {
	r := newRouter(t, Topic, nil)
	bind(t, r, binding(1, strings.Repeat("#.a.", 63)+"b", nil))
	bind(t, r, binding(2, strings.Repeat("#.*.", 63)+"a", nil))
	bind(t, r, binding(3, strings.Repeat("#.", 127)+"a", nil))
	m := &Message{Key: []byte(strings.Repeat("a.", 127) + "a")}
	var got []int
	allocations := testing.AllocsPerRun(5, func() { got = r.Route(m, got[:0]) })
	if slices.Sort(got); !slices.Equal(got, []int{2, 3}) || allocations != 0 {
		t.Fatalf("routed to %v with %v allocations", got, allocations)
	}
}

func TestTopicRefusesAnOverlongPattern(t *testing.T) {
	err := newRouter(t, Topic, nil).Bind(binding(1, strings.Repeat("a", 256), nil))
	wantRefusal(t, err, "binding key of 256 bytes is longer than the limit of 255")
}
