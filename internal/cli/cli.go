// Package cli is the kancil command line.
//
// Invariant: standard output carries only a command's result, so that it can
// be piped; logs and errors go to standard error, and never hold a password.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/ctl"
)

// Main runs the command in os.Args and returns the exit status.
func Main() int {
	// A closed pipe becomes a write error, which each command handles, instead
	// of ending the process.
	signal.Ignore(syscall.SIGPIPE)

	// The first signal asks the command to finish; a second ends the process.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(1)
	}()

	if tool, linked := ctl.Linked(os.Args[0]); linked {
		return runTool(ctx, tool, os.Args[1:])
	}
	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if status, reported := errors.AsType[exitStatus](err); reported {
		return int(status)
	}
	if err != nil {
		warn(cmd, err.Error())
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kancil",
		Short:         "Kancil is a RabbitMQ-compatible AMQP 0-9-1 broker",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newServeCommand(), newServeClusterCommand(), newPublishCommand(), newConsumeCommand(), newPerfCommand())
	root.AddCommand(newCtlCommand(), newPeekCommand(), newRedriveCommand(), newMigrateCommand())
	return root
}

// noArguments is cobra.NoArgs without the echo: a stray argument is often a
// URI, with its password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("this command takes only flags; see %s --help", cmd.CommandPath())
	}
	return nil
}

// warn writes one line to standard error.
func warn(cmd *cobra.Command, text string) {
	cmd.PrintErrf("%s: %s\n", cmd.CommandPath(), text)
}
