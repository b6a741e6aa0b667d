package settings

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/wire"
)

// InternalPurpose is the argument that marks what a federation link has declared.
const InternalPurpose = "x-internal-purpose"

// Federation is how a policy chooses upstreams. At most one field is set.
type Federation struct{ Upstream, Set, Pattern string }

var federationKeys = []string{"federation-upstream", "federation-upstream-set", "federation-upstream-pattern"}

// ForFederation reads a policy's definition.
func ForFederation(definition wire.Table) (f Federation) {
	for i, into := range []*string{&f.Upstream, &f.Set, &f.Pattern} {
		if v, stated := definition.Get(federationKeys[i]); stated {
			*into = string(v.Data)
			break
		}
	}
	return f
}

func checkFederation(definition wire.Table) error {
	stated := 0
	for key, v := range definition.All() {
		if !slices.Contains(federationKeys, string(key)) {
			continue
		}
		if stated++; v.Kind != wire.KindString || len(v.Data) == 0 {
			return fmt.Errorf("%s is not a valid value of %q: expected a string that is not empty", v, key)
		}
	}
	if stated > 1 {
		return errors.New("cannot specify federation-upstream, federation-upstream-set or federation-upstream-pattern together")
	}
	return nil
}
