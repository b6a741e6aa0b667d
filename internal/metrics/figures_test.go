package metrics

import (
	"slices"
	"testing"
)

// The rest of this package is tested from outside, in test/operating.
func TestEveryEventHasALabelOfItsOwn(t *testing.T) {
	for event, name := range eventNames {
		if name == "" || slices.Index(eventNames[:], name) != event {
			t.Errorf("event %d is called %q; give it a name in eventNames and in docs/metrics.md", event, name)
		}
	}
}
