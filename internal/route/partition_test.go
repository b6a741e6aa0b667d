package route

import (
	"slices"
	"strconv"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
)

var superStream = wire.Table(nil).Append("x-super-stream", wire.Bool(true))

func partitionBinding(n int) *Binding[int] {
	return binding(n, strconv.Itoa(n), wire.Table(nil).Append(orderArgument, wire.Int(int64(n))))
}

func newSuperStream(t *testing.T, partitions ...int) Router[int] {
	t.Helper()
	r := newRouter(t, Direct, superStream)
	for _, n := range partitions {
		bind(t, r, partitionBinding(n))
	}
	return r
}

func wantRoute(t *testing.T, r Router[int], key string, want ...int) {
	t.Helper()
	const earlier = -1 // from another exchange
	got := r.Route(&Message{Key: []byte(key)}, []int{earlier})
	if slices.Sort(got); got[0] != earlier || !slices.Equal(got[1:], want) {
		t.Fatalf("%q is routed to %v, want %v", key, got[1:], want)
	}
}

func TestAKeyThatNamesAPartitionIsNotHashed(t *testing.T) {
	r := newSuperStream(t, 0, 1, 2)
	for n := range 3 {
		wantRoute(t, r, strconv.Itoa(n), n)
	}
}

// A change to these would move keys, and so break their order, in every super stream.
func TestKeysKeepTheirPartitionsWhateverTheOrderOfBinding(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 0, 1}} {
		r := newSuperStream(t, order...)
		for i, want := range []int{1, 0, 1, 2, 0, 2, 0, 1, 0, 2} {
			wantRoute(t, r, "hello"+strconv.Itoa(i+1), want)
		}
	}
}

func TestPartitionsAreOrderedByNumberAndShareKeysEvenly(t *testing.T) {
	const partitions, keys = 12, 12_000
	byNumber, byName := newRouter(t, Direct, superStream), newRouter(t, Direct, superStream)
	for n := range partitions {
		bind(t, byNumber, partitionBinding(n)) // queue-10 sorts before queue-2
		b := partitionBinding(n)
		b.Name = string(rune('a' + n))
		bind(t, byName, b)
	}
	var counts [partitions]int
	for n := range keys {
		key := "key-" + strconv.Itoa(n)
		got := byName.Route(&Message{Key: []byte(key)}, nil)
		wantRoute(t, byNumber, key, got...)
		counts[got[0]]++
	}
	if least, most := slices.Min(counts[:]), slices.Max(counts[:]); least < 900 || most > 1100 {
		t.Fatalf("the partitions have %v keys, want about 1000 each", counts)
	}
}

func TestATapCopiesItsKeyAndMovesNone(t *testing.T) {
	r := newSuperStream(t, 0, 1, 2)
	tap := bind(t, r, binding(9, "hello4", nil))
	wantRoute(t, r, "hello4", 2, 9)
	wantRoute(t, r, "hello1", 1)
	r.Unbind(tap)
	wantRoute(t, r, "hello4", 2)
}

func TestAnUnboundPartitionGetsNothing(t *testing.T) {
	r := newSuperStream(t)
	first, second := bind(t, r, partitionBinding(0)), bind(t, r, partitionBinding(1))
	r.Unbind(first)
	for _, key := range []string{"0", "1", "", "hello2"} {
		wantRoute(t, r, key, 1)
	}
	r.Unbind(second)
	wantRoute(t, r, "hello2")
}

func TestOnlyADirectExchangeThatSaysSoIsASuperStream(t *testing.T) {
	for _, r := range []Router[int]{
		newRouter(t, Direct, nil), newRouter(t, Topic, superStream),
		newRouter(t, Direct, wire.Table(nil).Append("x-super-stream", wire.Bool(false))),
	} {
		bind(t, r, partitionBinding(0))
		wantRoute(t, r, "hello1")
	}
}
