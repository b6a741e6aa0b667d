package definitions

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// Export writes the definitions of one vhost, or all if its name is empty, with
// an entry a line. Equal definitions give equal bytes. The version is Kancil's.
func Export(w io.Writer, c *catalog.Catalog, vhostName, version string) error {
	e := newExporter(bufio.NewWriterSize(w, 64<<10), vhostName == "")
	d := c.Export(vhostName)
	documents := e.arrange(d.Documents)

	e.write(`{"product_name":"Kancil"`)
	for _, key := range []string{"product_version", "rabbit_version", "rabbitmq_version"} {
		e.field(key, version)
	}
	if e.whole {
		e.field("rabbitmq_definition_format", "cluster")
		writeEach(e, "users", documents.users, same)
		writeEach(e, "vhosts", documents.vhosts, same)
		writeEach(e, "permissions", documents.permissions, same)
		writeEach(e, "topic_permissions", documents.topicPermissions, same)
		writeEach(e, "global_parameters", documents.globalParameters, same)
	} else {
		e.field("rabbitmq_definition_format", "single_virtual_host")
		e.field("original_vhost_name", vhostName)
	}
	writeEach(e, "parameters", documents.parameters, same)
	writeEach(e, "policies", documents.policies, same)
	writeEach(e, "queues", d.Queues, e.queue)
	writeEach(e, "exchanges", d.Exchanges, e.exchange)
	writeEach(e, "bindings", d.Bindings, e.binding)
	e.write("}\n")
	return cmp.Or(e.err, e.out.Flush())
}

type exporter struct {
	out     *bufio.Writer
	whole   bool
	line    bytes.Buffer
	encoder *json.Encoder // to line
	err     error         // the first
}

func newExporter(out *bufio.Writer, whole bool) *exporter {
	e := &exporter{out: out, whole: whole}
	e.encoder = json.NewEncoder(&e.line)
	e.encoder.SetEscapeHTML(false)
	return e
}

// encode returns JSON that is valid until its next call.
func encode[T any](e *exporter, value T) []byte {
	e.line.Reset()
	e.err = cmp.Or(e.err, e.encoder.Encode(value))
	return bytes.TrimSpace(e.line.Bytes())
}

func (e *exporter) write(text string) {
	_, err := e.out.WriteString(text)
	e.err = cmp.Or(e.err, err)
}

func (e *exporter) field(key, value string) {
	e.write(`,"` + key + `":` + string(encode(e, value)))
}

func same[T any](value T) T { return value }

func writeEach[T, E any](e *exporter, section string, all []T, entry func(T) E) {
	e.write(",\n\"" + section + `":[`)
	for i := 0; i < len(all) && e.err == nil; i++ {
		if i > 0 {
			e.write(",")
		}
		e.write("\n" + string(encode(e, entry(all[i]))))
	}
	e.write("]")
}

// place returns the vhost that an entry states.
func (e *exporter) place(name string) string {
	if e.whole {
		return name
	}
	return ""
}

// arranged is documents as the entries of their sections.
type arranged struct {
	users                        []user
	vhosts                       []vhost
	permissions                  []catalog.Permission
	topicPermissions             []catalog.TopicPermission
	globalParameters, parameters []parameter
	policies                     []policy
}

func (e *exporter) arrange(documents []catalog.Document) (a arranged) {
	ofUsers, ofVHosts := map[string]wire.Table{}, map[string]wire.Table{}
	for _, d := range documents {
		switch l, isLimit := d.(catalog.Limit); {
		case isLimit && l.User != "":
			ofUsers[l.User] = ofUsers[l.User].Append(l.Name, wire.Int(l.Value))
		case isLimit:
			ofVHosts[l.VHost] = ofVHosts[l.VHost].Append(l.Name, wire.Int(l.Value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ofVHosts)) {
		a.parameters = append(a.parameters, parameter{e.place(name), vhostLimits, "limits", bytes.Clone(encode(e, amqpjson.Table(ofVHosts[name]))), ""})
	}
	for _, d := range documents {
		switch d := d.(type) {
		case catalog.User:
			a.users = append(a.users, user{Name: d.Name, PasswordHash: d.Hash().Base64(), HashingAlgorithm: d.HashingAlgorithm,
				Tags: d.Tags, Limits: amqpjson.Table(ofUsers[d.Name])})
		case catalog.VHostSpec:
			m := metadata{d.Description, d.Tags, d.DefaultQueueType, d.Protected}
			a.vhosts = append(a.vhosts, vhost{Name: d.Name, metadata: m, Metadata: m})
		case catalog.Permission:
			a.permissions = append(a.permissions, d)
		case catalog.TopicPermission:
			a.topicPermissions = append(a.topicPermissions, d)
		case catalog.Parameter:
			if entry := (parameter{e.place(d.VHost), d.Component, d.Name, d.Value, d.MadeBy}); d.VHost == "" {
				a.globalParameters = append(a.globalParameters, entry)
			} else {
				a.parameters = append(a.parameters, entry)
			}
		case catalog.Policy:
			if r := (rule{&d.Pattern, d.ApplyTo, amqpjson.Table(d.Definition), d.Priority}); d.Operator {
				a.parameters = append(a.parameters, parameter{e.place(d.VHost), operatorPolicy, d.Name, bytes.Clone(encode(e, r)), ""})
			} else {
				a.policies = append(a.policies, policy{e.place(d.VHost), d.Name, r})
			}
		}
	}
	return a
}

// queue spells out the type, since the importing vhost may have another default.
func (e *exporter) queue(in catalog.In[catalog.QueueSpec]) queue {
	s := in.Spec
	return queue{Name: amqpjson.Text(s.Name), VHost: e.place(in.VHost), Durable: new(s.Durable), AutoDelete: s.AutoDelete,
		Arguments: amqpjson.Table(typed(s.Arguments, settings.Classic))}
}

func (e *exporter) exchange(in catalog.In[catalog.ExchangeSpec]) exchange {
	s := in.Spec
	return exchange{amqpjson.Text(s.Name), e.place(in.VHost), s.Kind, new(s.Durable), s.AutoDelete, s.Internal, amqpjson.Table(s.Arguments)}
}

func (e *exporter) binding(in catalog.In[catalog.BindingSpec]) binding {
	s, to := in.Spec, toQueue
	if s.ToExchange {
		to = toExchange
	}
	return binding{amqpjson.Text(s.Source), e.place(in.VHost), amqpjson.Text(s.Destination), to, amqpjson.Text(s.Key), amqpjson.Table(s.Arguments)}
}
