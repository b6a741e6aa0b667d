package route

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/wire"
)

// owners returns the destination of each of count keys.
func owners(r Router[int], count int) (queues []int) {
	var m Message
	for i := range count {
		m.Key = strconv.AppendInt(m.Key[:0], int64(i), 10)
		queues = r.Route(&m, queues)
	}
	return queues
}

func weighted(t failer, kind string, arguments wire.Table, weights ...int) Router[int] {
	r := newRouter(t, kind, arguments)
	for queue, weight := range weights {
		bind(t, r, binding(queue, strconv.Itoa(weight), nil))
	}
	return r
}

func TestConsistentHashSharesFollowTheWeights(t *testing.T) {
	const keys = 50_000
	for _, weights := range [][]int{{1, 1}, {1, 2, 7}, {5e8, 15e8}, slices.Repeat([]int{1}, 64)} {
		total, counts := 0, make([]float64, len(weights))
		for _, weight := range weights {
			total += weight
		}
		for _, queue := range owners(weighted(t, ConsistentHash, nil, weights...), keys) {
			counts[queue]++
		}
		for queue, weight := range weights {
			if want := keys * float64(weight) / float64(total); math.Abs(counts[queue]-want) > 4*math.Sqrt(want) {
				t.Errorf("weights %v: queue %d has %v keys, want about %v", weights, queue, counts[queue], want)
			}
		}
	}
}

func TestConsistentHashMovesKeysOnlyToANewQueue(t *testing.T) {
	r := weighted(t, ConsistentHash, nil, 1, 2, 3)
	before := owners(r, 2000)
	added := bind(t, r, binding(3, "2", nil))
	for key, queue := range owners(r, 2000) {
		if queue != before[key] && queue != 3 {
			t.Fatalf("key %d moved from queue %d to %d", key, before[key], queue)
		}
	}
	if r.Unbind(added); !slices.Equal(owners(r, 2000), before) {
		t.Fatal("keys did not return after the unbind")
	}
}

func TestHashesDependOnlyOnTheSetOfBindings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []*Binding[int]
		for range rapid.IntRange(1, 30).Draw(t, "count") { // a queue may be bound twice
			all = append(all, binding(rapid.IntRange(0, 20).Draw(t, "queue"), strconv.Itoa(rapid.IntRange(1, 4).Draw(t, "weight")), nil))
		}
		shuffled := rapid.Permutation(all).Draw(t, "order")
		gone := rapid.IntRange(0, len(all)-1).Draw(t, "gone")
		for _, kind := range []string{ConsistentHash, ModulusHash} {
			running, restarted := newRouter(t, kind, nil), newRouter(t, kind, nil)
			for _, b := range all {
				bind(t, running, b)
			}
			for _, b := range shuffled[:gone] {
				running.Unbind(b)
			}
			for _, b := range shuffled[gone:] {
				bind(t, restarted, b)
			}
			if got, want := owners(restarted, 100), owners(running, 100); len(got) != 100 || !slices.Equal(got, want) {
				t.Fatalf("%s: keys go to %v after a restart, and went to %v", kind, got, want)
			}
		}
	})
}

// An upgrade, or a node of another version, must keep keys with their queues.
func TestConsistentHashNeverChanges(t *testing.T) {
	want := []int{3, 0, 1, 2, 1, 3, 1, 3, 2, 2, 1, 1, 3, 2, 2, 1, 3, 3, 2, 2}
	if got := owners(weighted(t, ConsistentHash, nil, 1, 2, 3, 4), 20); !slices.Equal(got, want) {
		t.Fatalf("got %#v", got)
	}
}

func TestModulusHashCountsInTheOrderOfNames(t *testing.T) {
	r := newRouter(t, ModulusHash, nil)
	var all []*Binding[int]
	for queue := range 100 {
		all = append(all, bind(t, r, binding(queue%90, "", nil)))
	}
	slices.SortFunc(all, func(a, b *Binding[int]) int { return cmp.Compare(a.Name, b.Name) })
	for key, got := range owners(r, 1000) {
		if want := all[xxhash.Sum64String(strconv.Itoa(key))%100].Destination; got != want {
			t.Fatalf("key %d went to queue %d, want %d", key, got, want)
		}
	}
}

func TestConsistentHashOfAHeaderOrProperty(t *testing.T) {
	for _, c := range []struct {
		arguments wire.Table
		encode    func(n int) []byte
	}{
		{texts("hash-header", "h"), func(n int) []byte { return noProperties.AppendWithHeaders(nil, texts("h", strconv.Itoa(n))) }},
		{texts("hash-header", "h"), func(n int) []byte {
			return noProperties.AppendWithHeaders(nil, wire.Table{}.Append("h", wire.Int(int64(n))))
		}},
		{texts("hash-property", "message_id"), func(n int) []byte {
			return noProperties.AppendWithText(nil, wire.PropertyMessageID, strconv.Itoa(n))
		}},
		{texts("hash-property", "correlation_id"), func(n int) []byte {
			return noProperties.AppendWithText(nil, wire.PropertyCorrelationID, strconv.Itoa(n))
		}},
		{texts("hash-property", "timestamp"), func(n int) []byte { return noProperties.AppendWithTimestamp(nil, int64(n)) }},
	} {
		r := weighted(t, ConsistentHash, c.arguments, 1, 1, 1)
		if lacking := slices.Compact(owners(r, 50)); len(lacking) != 1 || r.KeyOnly() {
			t.Errorf("%v: the key counts; messages with nothing to hash went to %v", c.arguments, lacking)
		}
		reached, into := map[int]bool{}, make([]int, 0, 1)
		for n := range 50 {
			m := &Message{Properties: parsed(t, c.encode(n))}
			if testing.AllocsPerRun(1, func() { into = r.Route(m, into[:0]) }) != 0 {
				t.Errorf("%v: a route allocates", c.arguments)
			}
			reached[into[0]] = true
		}
		if len(reached) != 3 {
			t.Errorf("%v: reached only %v", c.arguments, reached)
		}
	}
}

func TestConsistentHashRefusals(t *testing.T) {
	for detail, arguments := range map[string]wire.Table{
		"Unsupported property: foo":                                       texts("hash-property", "foo"),
		"hash-header and hash-property are mutually exclusive":            texts("hash-property", "timestamp", "hash-header", "h"),
		"Invalid hash-header field type long (value 1); expected longstr": wire.Table{}.Append("hash-header", wire.Int(1)),
	} {
		_, err := New[int](ConsistentHash, arguments)
		wantRefusal(t, err, detail)
	}
	r := newRouter(t, ConsistentHash, nil)
	for key, detail := range map[string]string{
		"":    "The binding key must be an integer: <<>>",
		"1.5": `The binding key must be an integer: <<"1.5">>`,
		"1 1": `The binding key must be an integer: <<"1 1">>`,
		"1_0": `The binding key must be an integer: <<"1_0">>`,
		"0":   "The binding key must be greater than 0",
		"-1":  "The binding key must be greater than 0",
	} {
		wantRefusal(t, r.Bind(binding(0, key, nil)), detail)
	}
	bind(t, r, binding(1, "+2", nil))
	bind(t, r, binding(2, strings.Repeat("9", 255), nil))
	if got := slices.Compact(owners(r, 100)); !slices.Equal(got, []int{2}) {
		t.Errorf("beside a huge weight, keys went to %v", got)
	}
}
