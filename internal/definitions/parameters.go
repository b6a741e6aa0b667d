package definitions

import "github.com/kancilmq/kancil/internal/catalog"

// RabbitMQ keeps a vhost's limits and its operator policies as parameters, and
// its HTTP API shows them so, as its files do.

// IsOperators reports whether a component's parameters are limits or operator policies.
func IsOperators(component string) bool {
	return component == vhostLimits || component == operatorPolicy
}

// AsParameters returns those of some documents that RabbitMQ has as parameters of a vhost.
func AsParameters(documents []catalog.Document) (all []catalog.Parameter) {
	for _, p := range newExporter(nil, true).arrange(documents).parameters {
		all = append(all, catalog.Parameter(p))
	}
	return all
}

// DocumentsOf returns what a parameter of a vhost stands for.
func DocumentsOf(p catalog.Parameter) ([]catalog.Document, error) {
	var read parser
	if err := read.parameter(parameter(p)); err != nil {
		return nil, catalog.Blame(p.String(), err)
	}
	return read.found.Documents, nil
}
