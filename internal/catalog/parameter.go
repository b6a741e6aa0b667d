package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A Parameter is a named JSON value: of a component in a vhost or, with neither
// of those, global. Its value may hold secrets.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// ClusterName is the global parameter that names the installation.
const ClusterName = "cluster_name"

var components = []string{"shovel", "federation-upstream", "federation-upstream-set"}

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
	}
	return checkName("parameter", p.Name)
}

func (p Parameter) applyLocked(c *Catalog, present bool) error {
	if present && p.Component != "" {
		c.noteLocked("%s is stored but has no effect: Kancil does not run shovels or federation", p)
	}
	return nil
}
