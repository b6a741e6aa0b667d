package ctl

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// completionTimeout keeps a broker that hangs from hanging the shell.
const completionTimeout = 2 * time.Second

// Complete returns the words that start with prefix and may follow args; a tab
// parts a word from its description. If files is set, the word is a path.
func (t Tool) Complete(ctx context.Context, args []string, prefix string, getenv func(string) string) (words []string, files bool) {
	s, c := t.scan(args)
	in := invocation{options: s.options}
	var kind string
	switch {
	case s.pending != nil:
		kind = strings.Trim(s.pending.value, "<>")
	case strings.HasPrefix(prefix, "-"):
		options := globalOptions
		if c != nil {
			options = slices.Concat(c.options, options)
		}
		for _, o := range options {
			words = append(words, "--"+o.long+"\t"+o.summary)
		}
	case len(s.words) == 0 || slices.Equal(s.words, []string{"help"}):
		for _, c := range t.commands() {
			words = append(words, c.name+"\t"+c.summary)
		}
	case c != nil:
		if kind = c.param(len(s.words) - 1); kind == "column" {
			words = columnNames(c.columns)
		}
	}
	switch kind {
	case "user", "vhost", "node":
		words = Names(ctx, in.target(), getenv, api.Path{kind + "s"})
	case "queue":
		words = Names(ctx, in.target(), getenv, api.Path{"queues", in.vhost()})
	case "formatter":
		for _, formatter := range format.Formatters {
			words = append(words, string(formatter))
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, prefix) })
	return words, kind == "file" || kind == "folder"
}

// Names returns the names in one of the API's lists that a shell can offer, or
// nothing if the broker does not answer.
func Names(ctx context.Context, target api.Flags, getenv func(string) string, path api.Path) (names []string) {
	client, err := api.Open(target, getenv)
	if err != nil {
		return nil
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	objects, _ := api.Get[[]named](ctx, client, path, "name")
	for _, object := range objects {
		// Completion scripts pass words through eval, and any client can name a queue.
		if format.Escape(object.Name) == object.Name && !strings.ContainsAny(object.Name, "$`") {
			names = append(names, object.Name)
		}
	}
	return names
}
