package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Parameter is a named JSON value: of a component in a vhost or, with neither
// of those, global. Its value may hold secrets.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
	// MadeBy is the user whose rights its links have here. "" is the broker's owner.
	MadeBy string `json:"made_by,omitempty"`
}

// ClusterName is the global parameter that names the installation.
const ClusterName = "cluster_name"

var components = []string{linkspec.ShovelComponent, linkspec.UpstreamComponent, linkspec.SetComponent}

func (p Parameter) String() string {
	if p.VHost == "" {
		return fmt.Sprintf("global parameter '%s'", p.Name)
	}
	return fmt.Sprintf("%s parameter '%s' in vhost '%s'", p.Component, p.Name, p.VHost)
}

func (p Parameter) identity() identity {
	return identity{kind: "parameter", vhost: p.VHost, part: p.Component, name: p.Name}
}

func (p Parameter) check() error {
	switch global := p.VHost == "" && p.Component == ""; {
	case !global && (p.VHost == "" || !slices.Contains(components, p.Component)):
		return invalid("component '%s' not found", p.Component)
	case !json.Valid(p.Value):
		return invalid("the value is missing, or is not JSON")
	case global && p.Name == ClusterName && json.Unmarshal(p.Value, new(string)) != nil:
		return invalid("the value of %s must be a string", ClusterName)
	case !global:
		if _, err := linkspec.Check(p.Component, p.Value); err != nil {
			return invalid("%v", err)
		}
	}
	return checkName("parameter", p.Name)
}

func (p Parameter) applyLocked(c *Catalog, present bool) error {
	if idle, _ := linkspec.Check(p.Component, p.Value); present && len(idle) > 0 {
		c.noteLocked("%s has settings that are accepted but have no effect: %s", p, strings.Join(idle, ", "))
	}
	return nil
}

// Matcher returns a test for a pattern such as policies have.
func Matcher(expression string) (func(name string) bool, error) {
	p, err := compile(expression)
	return p.matches, err
}

// checkFederation checks what a policy's definition says of upstreams.
func checkFederation(definition wire.Table) error {
	_, err := compile(settings.ForFederation(definition).Pattern)
	return err
}

// Changed has a value after any change is committed. It is for one reader, who
// is then to look at the definitions.
func (c *Catalog) Changed() <-chan struct{} { return c.changed }
