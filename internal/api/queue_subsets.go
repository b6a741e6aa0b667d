package api

import "github.com/kancilmq/kancil/internal/settings"

func (c *call) listStreams() (listing[queueRow, queue], error) {
	l, err := c.listQueues()
	l.rows = keep(l.rows, func(r queueRow) bool { return r.definition.Label() == settings.Stream })
	return l, err
}

var namedQueuesParameter = queryParameter{"queue", "string", "The name of a queue to list. Repeat it for each."}

func (c *call) listNamedQueues() (listing[queueRow, queue], error) {
	named := map[string]bool{}
	for _, name := range c.query[namedQueuesParameter.name] {
		named[name] = true
	}
	l, err := c.listQueues()
	l.rows = keep(l.rows, func(r queueRow) bool { return named[r.name] })
	return l, err
}
