package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil"
	"github.com/kancilmq/kancil/internal/ctl"
)

// exitStatus ends the process after a command that has written its own errors.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func runTool(ctx context.Context, tool ctl.Tool, args []string) int {
	return tool.Run(ctx, args, ctl.Process{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, Version: kancil.Version(),
	})
}

func newCtlCommand() *cobra.Command {
	tool := ctl.Control("kancil ctl")
	cmd := &cobra.Command{
		Use:                "ctl",
		Short:              "Manage a broker with rabbitmqctl's commands",
		DisableFlagParsing: true, // the syntax is rabbitmqctl's
		RunE: func(cmd *cobra.Command, args []string) error {
			if status := runTool(cmd.Context(), tool, args); status != 0 {
				return exitStatus(status)
			}
			return nil
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			words, files := tool.Complete(cmd.Context(), args, prefix, os.Getenv)
			if files {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return words, cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.SetHelpFunc(func(*cobra.Command, []string) { runTool(context.Background(), tool, []string{"help"}) })
	return cmd
}
