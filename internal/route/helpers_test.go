package route

import (
	"errors"
	"flag"
	"log"
	"os"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/wire"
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

func newRouter(t failer, kind string, arguments wire.Table) Router[int] {
	t.Helper()
	r, err := New[int](kind, arguments)
	if err != nil {
		t.Fatalf("New(%q): %v", kind, err)
	}
	return r
}

func binding(queue int, key string, arguments wire.Table) *Binding[int] {
	return &Binding[int]{Key: key, Arguments: arguments, Destination: queue, Name: "queue-" + strconv.Itoa(queue)}
}

func bind(t failer, r Router[int], b *Binding[int]) *Binding[int] {
	if err := r.Bind(b); err != nil {
		t.Helper()
		t.Fatalf("Bind(%+v): %v", b, err)
	}
	return b
}

// texts builds a table of strings from names and values in turn.
func texts(pairs ...string) (table wire.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		table = table.Append(pair[0], wire.String(pair[1]))
	}
	return table
}

func parsed(t failer, encoded []byte) *wire.Properties {
	t.Helper()
	p := new(wire.Properties)
	if err := p.Parse(encoded); err != nil {
		t.Fatalf("%v", err)
	}
	return p
}

func withHeaders(t failer, headers wire.Table) *wire.Properties {
	return parsed(t, noProperties.AppendWithHeaders(nil, headers))
}

func wantRefusal(t failer, err error, detail string) {
	t.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != wire.PreconditionFailed || e.Detail != detail {
		t.Fatalf("got error %v, want PRECONDITION_FAILED - %s", err, detail)
	}
}

// model describes a kind of exchange by a matcher that looks at one binding at a time.
type model struct {
	kind        string
	drawBinding func(t *rapid.T, queue int) *Binding[int]
	drawMessage func(t *rapid.T, m *Message)
	matches     func(b *Binding[int], m *Message) bool
	mayRepeat   bool // whether one binding may yield its destination twice
}

// check binds, unbinds and routes at random, and finally unbinds everything.
func (c model) check(t *testing.T, isEmpty func(Router[int]) bool) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRouter(t, c.kind, nil)
		var bound []*Binding[int]
		var m Message
		queues := 0
		t.Repeat(map[string]func(*rapid.T){
			"bind": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "count") {
					queues++
					bound = append(bound, bind(t, r, c.drawBinding(t, queues)))
				}
			},
			"unbind": func(t *rapid.T) {
				for range rapid.IntRange(0, len(bound)).Draw(t, "count") {
					i := rapid.IntRange(0, len(bound)-1).Draw(t, "index")
					r.Unbind(bound[i])
					bound = slices.Delete(bound, i, i+1)
				}
			},
			"unbind a stranger": func(t *rapid.T) { r.Unbind(c.drawBinding(t, 0)) },
			"": func(t *rapid.T) {
				c.drawMessage(t, &m)
				want := []int{-1}
				for _, b := range bound {
					if c.matches(b, &m) {
						want = append(want, b.Destination)
					}
				}
				got := r.Route(&m, []int{-1})
				if slices.Sort(got); c.mayRepeat {
					got = slices.Compact(got)
				}
				if !slices.Equal(got, want) {
					t.Fatalf("routed to %v, want %v", got, want)
				}
			},
		})
		for _, b := range bound {
			r.Unbind(b)
		}
		if !isEmpty(r) {
			t.Fatalf("something is left after the last unbind: %+v", r)
		}
	})
}
