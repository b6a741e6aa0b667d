package api

import (
	"encoding/json"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/definitions"
)

type parameterListing = listing[catalog.Parameter, catalog.Parameter]

func parametersOf(all []catalog.Parameter) parameterListing {
	for i := range all {
		all[i].MadeBy = "" // the links' status has it, and RabbitMQ's tools expect no such field
	}
	return itemsOf(all, func(p catalog.Parameter) string { return p.Name })
}

func asDocument[D catalog.Document](d D) catalog.Document { return d }

// listParameters lists those of vhosts, narrowed by whatever the path names.
func (c *call) listParameters() (parameterListing, error) {
	stored, err := documentsIn(c, func(p catalog.Parameter) string { return p.VHost })
	limits, _ := c.vhostLimits() // these fail as the first does
	policies, _ := documentsIn(c, func(p catalog.Policy) string { return p.VHost })
	all := definitions.AsParameters(slices.Concat(each(stored, asDocument), each(limits, asDocument), each(policies, asDocument)))
	component, name := c.path["component"], c.path["name"]
	return parametersOf(keep(all, func(p catalog.Parameter) bool {
		return (component == "" || component == p.Component) && (name == "" || name == p.Name)
	})), err
}

func (c *call) showParameter() (catalog.Parameter, error) {
	l, err := c.listParameters()
	if err != nil || len(l.rows) == 0 {
		return catalog.Parameter{}, errNotFound
	}
	return l.rows[0], nil
}

type parameterSetting struct {
	Value json.RawMessage `json:"value" required:"true"`
}

// mayChangeParameter keeps policymakers from what is an administrator's by its own route.
func (c *call) mayChangeParameter() error {
	if component := c.path["component"]; definitions.IsOperators(component) || component == "" && c.path["name"] == catalog.ClusterName {
		return c.require(administrators)
	}
	return nil
}

func (c *call) putParameter(s parameterSetting) (created bool, err error) {
	if err := c.mayChangeParameter(); err != nil {
		return false, err
	}
	wanted, err := definitions.DocumentsOf(catalog.Parameter{
		VHost: c.path["vhost"], Component: c.path["component"], Name: c.path["name"], Value: s.Value, MadeBy: c.user.Name(),
	})
	if err != nil {
		return false, err
	}
	old, missing := c.parameterDocuments()
	if len(wanted) == 1 {
		_, err = c.catalog.Put(wanted[0])
	} else {
		err = c.catalog.Import(catalog.Definitions{Documents: wanted}) // all or none
	}
	if err != nil {
		return false, err
	}
	return missing != nil, c.removeAll(keep(old, func(d catalog.Document) bool {
		return !slices.ContainsFunc(wanted, func(w catalog.Document) bool { return w.String() == d.String() })
	}))
}

// parameterDocuments returns what the path's parameter stands for now.
func (c *call) parameterDocuments() ([]catalog.Document, error) {
	p, err := c.showParameter()
	if err != nil {
		return nil, err
	}
	return definitions.DocumentsOf(p)
}

func (c *call) deleteParameter() error {
	if err := c.mayChangeParameter(); err != nil {
		return err
	}
	old, err := c.parameterDocuments()
	if err != nil {
		return err
	}
	return c.removeAll(old)
}

func (c *call) listGlobalParameters() (parameterListing, error) {
	return parametersOf(keep(catalog.All[catalog.Parameter](c.catalog), func(p catalog.Parameter) bool { return p.VHost == "" })), nil
}

func (c *call) showGlobalParameter() (catalog.Parameter, error) {
	return document(c, catalog.Parameter{Name: c.path["name"]})
}

func (c *call) putGlobalParameter(s parameterSetting) (created bool, err error) {
	if err := c.mayChangeParameter(); err != nil {
		return false, err
	}
	return c.catalog.Put(catalog.Parameter{Name: c.path["name"], Value: s.Value})
}

func (c *call) deleteGlobalParameter() error {
	if err := c.mayChangeParameter(); err != nil {
		return err
	}
	return c.remove(catalog.Parameter{Name: c.path["name"]})
}
