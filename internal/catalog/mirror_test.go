package catalog

import (
	"maps"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
)

// A mirror that is sent a copy must get from any state to any other.
func TestAMirrorBecomesAnyCheckpointAndKeepsWhatBothHave(t *testing.T) {
	another := []change{
		{op: opAddQueue, vhost: "/", name: "q", id: 7, durable: true},
		{op: opBind, vhost: "/", name: "c", destination: "q", key: "2"},
		{op: opPause, vhost: "/", name: "s"},
		{op: opPutGroup, vhost: "/", name: "s", key: "g", id: 4, arguments: wire.Table{}.Append("x-delivery-limit", wire.Int(2))},
		{op: opDropGroup, vhost: "/", name: "s", key: "g"},
		documentChange(opPut, Permission{User: "u", VHost: "/", Read: "^q"}),
		documentChange(opRemove, User{Name: "u"}),
		documentChange(opRemove, VHostSpec{Name: "/"}),
	}
	history := append(sampleChanges(), another...)
	after := func(count int) *Catalog {
		c := NewMirror(nil, Options{})
		if err := c.replay(recordOf(history[:count]...), 0); err != nil {
			t.Fatal(err)
		}
		return c
	}
	for from := range len(history) + 1 {
		for to := from; to <= len(history); to++ {
			mirror, target := after(from), after(to)
			before := map[QueueID]*Queue{}
			mirror.Visit(func(q *Queue) { before[q.id] = q }, func() {})
			if err := mirror.becomeLocked(target); err != nil || !maps.Equal(definitions(mirror), definitions(target)) {
				t.Fatalf("from %d changes to %d: %v; it has %v", from, to, err, mirror.describeLocked(nil))
			}
			mirror.Visit(func(q *Queue) {
				if old := before[q.id]; old != nil && old != q {
					t.Errorf("from %d changes to %d: %s has been made anew, which would empty it", from, to, q)
				}
			}, func() {})
		}
	}
}
