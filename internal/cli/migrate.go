package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/ctl/format"
	"github.com/kancilmq/kancil/internal/migrate"
)

const (
	fromPasswordVariable = "KANCIL_FROM_PASSWORD"
	toPasswordVariable   = "KANCIL_TO_PASSWORD"
)

type migrateFlags struct {
	from, to            migrate.Address
	vhosts              []string
	dryRun, yes, follow bool
}

func newMigrateCommand() *cobra.Command {
	var f migrateFlags
	cmd := &cobra.Command{
		Use:   "migrate --from URL --to URL",
		Short: "Copy definitions and move messages from one broker to another",
		Long: `Copy definitions and move messages from one broker to another. Each may be
RabbitMQ or Kancil, and both logins must be administrators.

It prints a plan first, and asks. A message leaves the source only once the target
has confirmed it, so it is safe to interrupt this and run it again. The exit status
is 1 if a queue has failed, or has messages left.`,
		Example: "  kancil migrate --from http://admin@old:15672 --to http://admin@new:15672 --dry-run",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.run(cmd); err != nil {
				return errors.New(format.Escape(strings.ReplaceAll(err.Error(), "\n", "; ")))
			}
			return nil
		},
	}
	const login = " management API at this `URL`, http[s]://USER:PASSWORD@HOST:PORT (or with the password in $"
	const listener = " AMQP listener at this `URI`, amqp[s]://HOST:PORT, if it is not where its API says"
	flags := cmd.Flags()
	flags.StringVar(&f.from.URL, "from", "", "the source's"+login+fromPasswordVariable+")")
	flags.StringVar(&f.to.URL, "to", "", "the target's"+login+toPasswordVariable+")")
	flags.StringVar(&f.from.AMQP, "from-amqp", "", "the source's"+listener)
	flags.StringVar(&f.to.AMQP, "to-amqp", "", "the target's"+listener)
	flags.StringArrayVarP(&f.vhosts, "vhost", "p", nil, "only this `vhost`, with its users; may be repeated")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the plan, and change nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.follow, "follow", false, "keep moving what arrives, until interrupted")
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command) error {
	if f.from.URL == "" || f.to.URL == "" {
		return fmt.Errorf("give --from and --to; see %s --help", cmd.CommandPath())
	}
	f.from.Password, f.to.Password = os.Getenv(fromPasswordVariable), os.Getenv(toPasswordVariable)
	plan, err := migrate.NewPlan(cmd.Context(), f.from, f.to, f.vhosts)
	if err != nil {
		return err
	}
	defer plan.Close()
	for _, line := range append(plan.Lines(), "") {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), format.Escape(line)); err != nil {
			return err
		}
	}
	if f.dryRun {
		return nil
	}
	if !f.yes && !agrees(cmd) {
		return errors.New("nothing was changed; answer yes, or pass --yes")
	}
	results, err := applyShowingProgress(cmd, plan, f.follow)
	if results == nil {
		return err
	}
	return errors.Join(err, printResults(cmd, results))
}

func agrees(cmd *cobra.Command) bool {
	cmd.PrintErr("Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() { // a read of standard input cannot be interrupted, so this may last until the exit
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}

func applyShowingProgress(cmd *cobra.Command, plan *migrate.Plan, follow bool) ([]migrate.Result, error) {
	var mu sync.Mutex // keeps the bar out of a line of text
	bar := newProgressBar("Moving", 1)
	applying, applied := context.WithCancel(context.Background())
	var painter sync.WaitGroup
	painter.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); applying.Err() == nil; {
			moved, total := plan.Progress()
			mu.Lock()
			bar.ChangeMax64(max(total, moved+1)) // a full bar is never drawn again
			_ = bar.Set64(moved)                 // the bar is only decoration
			mu.Unlock()
			select {
			case <-ticks:
			case <-applying.Done():
			}
		}
		_ = bar.Clear()
	})
	defer painter.Wait()
	defer applied()
	return plan.Apply(cmd.Context(), migrate.Options{Follow: follow, Notify: func(text string) {
		mu.Lock()
		defer mu.Unlock()
		_ = bar.Clear()
		warn(cmd, format.Escape(text))
	}})
}

// printResults fails unless everything has moved.
func printResults(cmd *cobra.Command, results []migrate.Result) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VHOST\tQUEUE\tMOVED\tLEFT\tREMARK")
	var moved, left, failed int64
	for _, r := range results {
		name, remaining := r.Name, strconv.FormatInt(r.Left(), 10)
		if moved, left = moved+r.Moved, left+r.Left(); r.Err != nil {
			failed++
		}
		if r.Stream {
			remaining = "-"
		} else if r.Exchange {
			name += " (exchange)"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", format.Escape(r.VHost), format.Escape(name), r.Moved, remaining, format.Escape(remarkOn(r)))
	}
	fmt.Fprintf(table, "total\t\t%d\t%d\n", moved, left)
	switch err := table.Flush(); {
	case err != nil:
		return err
	case failed > 0:
		return fmt.Errorf("%d of the queues failed, and their messages are still at the source", failed)
	case left > 0:
		return fmt.Errorf("%d messages are left at the source; stop its consumers and run it again, with --follow for delayed ones", left)
	}
	return nil
}

func remarkOn(r migrate.Result) string {
	switch {
	case r.Err != nil:
		return "failed: " + r.Err.Error()
	case r.Stream:
		return "copied"
	case r.Left() == 0 && r.Consumers > 0:
		return "it still has consumers at the source"
	case r.Left() == 0:
		return "ok"
	}
	var parts []string
	add := func(count int64, state string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, state))
		}
	}
	add(r.Ready, "ready")
	add(r.Held, "held by consumers")
	add(r.Delayed, "delayed")
	return "not moved: " + strings.Join(parts, ", ")
}
