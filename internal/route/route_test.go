package route

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/wire"
)

func keyModel(kind string, matches func(*Binding[int], *Message) bool) model {
	keys := rapid.SampledFrom([]string{"", "a", "A", "a.b", "*", "#"})
	return model{
		kind:        kind,
		drawBinding: func(t *rapid.T, queue int) *Binding[int] { return binding(queue, keys.Draw(t, "key"), nil) },
		drawMessage: func(t *rapid.T, m *Message) { m.Key = []byte(keys.Draw(t, "key")) },
		matches:     matches,
	}
}

func TestDirectMatchesEqualKeys(t *testing.T) {
	keyModel(Direct, func(b *Binding[int], m *Message) bool { return b.Key == string(m.Key) }).
		check(t, func(r Router[int]) bool { return len(r.(direct[int])) == 0 })
}

func TestFanoutMatchesEverything(t *testing.T) {
	keyModel(Fanout, func(*Binding[int], *Message) bool { return true }).
		check(t, func(r Router[int]) bool { return cap(r.(*fanout[int]).all.bindings) == 0 })
}

func TestUnknownKindIsRefused(t *testing.T) {
	_, err := New[int]("nope", nil)
	wantRefusal(t, err, "unknown exchange type 'nope'")
}

func TestEmptyRoutersRouteNowhere(t *testing.T) {
	for _, kind := range Kinds() {
		r := newRouter(t, kind, nil)
		r.Unbind(binding(1, "1", nil))
		if got := r.Route(&Message{Key: []byte("1")}, nil); len(got) != 0 {
			t.Errorf("%s routed to %v", kind, got)
		}
		if want := kind != Headers && kind != Random && kind != LocalRandom; r.KeyOnly() != want {
			t.Errorf("%s: KeyOnly is %v", kind, r.KeyOnly())
		}
	}
}

func TestRandomReachesEachBindingOneAtATime(t *testing.T) {
	for _, kind := range []string{Random, LocalRandom} {
		r := newRouter(t, kind, nil)
		gone := bind(t, r, binding(0, "", nil))
		bind(t, r, binding(1, "", nil))
		bind(t, r, binding(2, "", nil))
		r.Unbind(gone)
		var got []int
		for range 100 {
			got = r.Route(new(Message), got)
		}
		if slices.Sort(got); len(got) != 100 || got[0] != 1 || got[99] != 2 {
			t.Errorf("%s routed to %v", kind, got)
		}
	}
	wantRefusal(t, newRouter(t, LocalRandom, nil).Bind(binding(1, "k", nil)), "Non empty binding 'k' key not permitted")
}

// sample returns the i'th binding of a large table, and a message that matches it.
func sample(t failer, kind string, i int) (*Binding[int], *Message) {
	key := fmt.Sprintf("zone%d.store%d.till%d.sale", i%5, i%97, i)
	switch kind {
	case Topic:
		patterns := []string{"zone%[1]d.store%[2]d.till%[3]d.*", "zone%[1]d.*.till%[3]d.#", "*.store%[2]d.till%[3]d.#"}
		return binding(i, fmt.Sprintf(patterns[i%3], i%5, i%97, i), nil), &Message{Key: []byte(key)}
	case Headers:
		headers := texts("app", "shop", "env", "live", "till", strconv.Itoa(i), "zone", strconv.Itoa(i%5))
		return binding(i, "", headers), &Message{Properties: withHeaders(t, headers)}
	case ConsistentHash:
		key = strconv.Itoa(1 + i%3)
	case LocalRandom:
		key = ""
	}
	return binding(i, key, nil), &Message{Key: []byte(key)}
}

func TestRoutesRunAtOnceAndDoNotAllocate(t *testing.T) {
	for _, kind := range Kinds() {
		r := newRouter(t, kind, nil)
		for i := range 50 {
			b, _ := sample(t, kind, i)
			bind(t, r, b)
		}
		var group sync.WaitGroup
		for i := range 4 {
			_, m := sample(t, kind, i)
			group.Go(func() {
				if len(r.Route(m, nil)) == 0 {
					t.Errorf("%s: no route", kind)
				}
			})
		}
		group.Wait()
		_, m := sample(t, kind, 7)
		into := make([]int, 0, 50)
		if n := testing.AllocsPerRun(100, func() { r.Route(m, into) }); n != 0 {
			t.Errorf("%s: %v allocations for each route", kind, n)
		}
	}
}

// Work in proportion to the table would keep this test busy for minutes.
func TestLargeTablesBindAndUnbindQuickly(t *testing.T) {
	bindings := make([]*Binding[int], 100_000)
	for i := range bindings {
		bindings[i] = binding(i, "1", wire.Table{})
	}
	for _, kind := range []string{Direct, Fanout, Topic, ConsistentHash, ModulusHash} {
		r := newRouter(t, kind, nil)
		for _, b := range bindings {
			bind(t, r, b)
		}
		for _, b := range bindings[:len(bindings)-1] {
			r.Unbind(b)
		}
		if got := r.Route(&Message{Key: []byte("1")}, nil); !slices.Equal(got, []int{len(bindings) - 1}) {
			t.Errorf("%s routed to %v", kind, got)
		}
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, c := range []struct {
		kind     string
		bindings int
	}{
		{Direct, 10_000}, {Topic, 100}, {Topic, 10_000}, {Headers, 1000}, {Headers, 100_000},
		{ConsistentHash, 10}, {ConsistentHash, 1000}, {ModulusHash, 1000},
	} {
		b.Run(fmt.Sprint(c.kind, "/", c.bindings), func(b *testing.B) {
			r := newRouter(b, c.kind, nil)
			keys, properties := make([][]byte, c.bindings), make([]*wire.Properties, c.bindings)
			for i := range c.bindings {
				binding, m := sample(b, c.kind, i)
				bind(b, r, binding)
				keys[i], properties[i] = m.Key, m.Properties
			}
			var m Message
			var into []int
			for i := 0; b.Loop(); i = (i + 1) % c.bindings {
				m.Key, m.Properties = keys[i], properties[i]
				into = r.Route(&m, into[:0])
			}
		})
	}
}
