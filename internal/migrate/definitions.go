package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/wire"
)

// sections are those of a file of definitions.
var sections = []string{
	"vhosts", "users", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "exchanges", "queues", "bindings",
}

// An entry is one definition. What is not looked at is passed on as it is.
type entry map[string]json.RawMessage

// field returns the zero value for one that is absent, or of another type.
func field[T any](e entry, key string) (value T) {
	_ = json.Unmarshal(e[key], &value)
	return value
}

func (e entry) text(key string) string { return field[string](e, key) }

func (e entry) table(key string) wire.Table { return wire.Table(field[amqpjson.Table](e, key)) }

func set[T entry | amqpjson.Table](e entry, key string, value T) {
	e[key], _ = json.Marshal(value) // both types always encode
}

// place names a definition that is in a vhost.
func (e entry) place() string { return placeOf(e.text("vhost"), e.text("name")) }

func placeOf(vhost, name string) string { return fmt.Sprintf("%q in %q", name, vhost) }

// definitions are entries by section.
type definitions map[string][]entry

func (b *broker) definitions(ctx context.Context) (definitions, error) {
	file, err := api.Get[entry](ctx, b.api, api.Path{"definitions"})
	if err != nil {
		return nil, fmt.Errorf("%s: reading the definitions: %w", b.flag, err)
	}
	d := definitions{}
	for _, section := range sections {
		entries := []entry{}
		if text, present := file[section]; present && json.Unmarshal(text, &entries) != nil {
			return nil, fmt.Errorf("%s: the definitions' %s are not a list of objects", b.flag, section)
		}
		d[section] = entries
	}
	return d, nil
}

// keep filters a section. The test may change an entry.
func (d definitions) keep(section string, test func(entry) bool) {
	d[section] = slices.DeleteFunc(d[section], func(e entry) bool { return !test(e) })
}

// narrow leaves out all that is in other vhosts, and the users who have no right in these.
func (d definitions) narrow(vhosts []string) error {
	d.keep("vhosts", func(e entry) bool { return slices.Contains(vhosts, e.text("name")) })
	for _, name := range vhosts {
		if !slices.ContainsFunc(d["vhosts"], func(e entry) bool { return e.text("name") == name }) {
			return fmt.Errorf("the source has no vhost %q", name)
		}
	}
	for _, section := range sections {
		d.keep(section, func(e entry) bool { return e["vhost"] == nil || slices.Contains(vhosts, e.text("vhost")) })
	}
	admitted := map[string]bool{}
	for _, e := range slices.Concat(d["permissions"], d["topic_permissions"]) {
		admitted[e.text("user")] = true
	}
	d.keep("users", func(e entry) bool { return admitted[e.text("name")] })
	d["global_parameters"] = []entry{}
	return nil
}
