package workload

import (
	"maps"
	"slices"
	"testing"

	"github.com/kancilmq/kancil/test/internal/expect"
)

func TestEachBrokenPromiseIsFound(t *testing.T) {
	first, second := messageID{1, 0}, messageID{1, 1}
	for name, c := range map[string]struct {
		events func(*history)
		want   []promise
	}{
		"a flagged repeat": {func(h *history) {
			h.confirm(first, true)
			h.deliver(first, 2, "q", false)
			h.deliver(second, 2, "q", false)
			h.deliver(first, 2, "q", true)
		}, nil},
		"a first delivery that is late": {func(h *history) { h.deliver(first, 2, "q", true); h.deliver(first, 3, "q", false) }, nil},
		"a nack at the end":             {func(h *history) { h.confirm(first, false) }, nil},
		"a nack, and then an ack": {func(h *history) {
			h.confirm(first, false)
			h.confirm(second, true)
			h.deliver(second, 2, "q", false)
		}, []promise{refused}},
		"a loss":                   {func(h *history) { h.confirm(first, true) }, []promise{lost}},
		"a swap":                   {func(h *history) { h.deliver(second, 2, "q", false); h.deliver(first, 2, "q", false) }, []promise{reordered}},
		"two first deliveries":     {func(h *history) { h.deliver(first, 2, "q", false); h.deliver(first, 3, "q", false) }, []promise{repeated}},
		"a flag that goes away":    {func(h *history) { h.deliver(first, 2, "q", true); h.deliver(first, 2, "q", false) }, []promise{repeated}},
		"another queue's message":  {func(h *history) { h.deliver(first, 2, "other", false) }, []promise{invented}},
		"an offset that is reused": {func(h *history) { h.read(first, "q", 0, 0); h.read(second, "q", 0, 0) }, []promise{unstable}},
		"an offset that is missed": {func(h *history) { h.read(first, "q", 1, 0) }, []promise{unstable}},
		"a message stored twice":   {func(h *history) { h.read(first, "q", 0, 0); h.read(first, "q", 1, 1) }, []promise{repeated}},
		"a swap in a backlog":      {func(h *history) { h.withdraw(second, 2, "q", true); h.withdraw(first, 2, "q", true) }, []promise{reordered}},
		"a swap in a stream":       {func(h *history) { h.read(second, "q", 0, 0); h.read(first, "q", 1, 1) }, []promise{reordered}},
	} {
		h := newHistory()
		h.publish(1, "q")
		h.publish(1, "q")
		c.events(h)
		h.close()
		expect.EqualSlices(t, name, slices.Sorted(maps.Keys(h.violations)), c.want)
	}
}
