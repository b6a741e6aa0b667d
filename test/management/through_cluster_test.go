package management

import (
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestAllPassThroughANodeThatLeadsNothing(t *testing.T) { harness.RerunThroughCluster(t) }
