package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/ctl"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

// queueFlags say where the queue of peek or redrive is.
type queueFlags struct {
	url, dataDir, vhost string
}

// managedQueue is a queue, reached through the management API.
type managedQueue struct {
	client      *api.Client
	vhost, name string
}

// attach makes cmd a command that runs on the queue that its argument names.
func (f *queueFlags) attach(cmd *cobra.Command, run func(*cobra.Command, managedQueue) error) {
	flags := cmd.Flags()
	flags.StringVarP(&f.vhost, "vhost", "p", "/", "the queue's virtual host")
	flags.StringVar(&f.dataDir, "data-dir", "", "reach the broker that runs in this `folder` (default $"+api.DataDirVariable+", or the per-user folder)")
	flags.StringVar(&f.url, "url", "", "reach the broker at this `URL`, http[s]://USER:PASSWORD@HOST:PORT (default $"+api.URLVariable+")")

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one queue; see %s --help", cmd.CommandPath())
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := api.Open(f.target(cmd), os.Getenv)
		if err != nil {
			return err
		}
		defer client.Close()
		q := managedQueue{client, f.vhost, args[0]}
		if err := run(cmd, q); err != nil {
			return errors.New(format.Escape(q.explain(cmd.Context(), err).Error()))
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return f.completeQueue(cmd, args, prefix)
	}
	completeFlag(cmd, "vhost", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return ctl.Names(cmd.Context(), f.target(cmd), os.Getenv, api.Path{"vhosts"}), cobra.ShellCompDirectiveNoFileComp
	})
}

func (f *queueFlags) target(cmd *cobra.Command) (target api.Flags) {
	if cmd.Flags().Changed("url") {
		target.URL = &f.url
	}
	if cmd.Flags().Changed("data-dir") {
		target.DataDir = &f.dataDir
	}
	return target
}

func (f *queueFlags) completeQueue(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return ctl.Names(cmd.Context(), f.target(cmd), os.Getenv, api.Path{"queues", f.vhost}), cobra.ShellCompDirectiveNoFileComp
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // the flag is not defined
	}
}

func (q managedQueue) path(action ...string) api.Path {
	return append(api.Path{"queues", q.vhost, q.name}, action...)
}

func (q managedQueue) explain(ctx context.Context, err error) error {
	switch {
	case api.NotFound(err) && api.NotFound(q.client.Call(ctx, http.MethodGet, q.path())):
		return fmt.Errorf("there is no queue %q in vhost %q", q.name, q.vhost)
	case api.Refused(err, http.StatusNotFound, http.StatusMethodNotAllowed):
		return fmt.Errorf("the broker does not offer this, as only Kancil does: %w", err)
	case api.Refused(err, http.StatusUnauthorized):
		return fmt.Errorf("access refused: %w; check the login in the URL, and that user's tags and permissions", err)
	}
	return err
}
