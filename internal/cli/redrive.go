package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

const redrivePollInterval = 100 * time.Millisecond

type redriveRequest struct {
	Count       uint64  `json:"count,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
	Reason      string  `json:"reason,omitempty"`
	Destination string  `json:"destination,omitempty"`
}

type redriveJob struct {
	State   string `json:"state"`
	Total   int64  `json:"total"`
	Moved   int64  `json:"moved"`
	Skipped int64  `json:"skipped"`
	Error   string `json:"error"`
}

type redriveOptions struct {
	queueFlags
	request redriveRequest
	stop    bool
}

func newRedriveCommand() *cobra.Command {
	var o redriveOptions
	cmd := &cobra.Command{
		Use:   "redrive QUEUE",
		Short: "Return a queue's dead letters to where they died",
		Long: `Return the dead letters in QUEUE, each to the queue in which it last died.

The broker does the work; this command follows it. SIGINT or SIGTERM stops the
redrive, and what was not moved stays in QUEUE.`,
		Example: `  kancil redrive orders.dead
  kancil redrive orders.dead --reason rejected --count 1000 --rate 50`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Uint64VarP(&o.request.Count, "count", "n", 0, "stop after this many messages")
	flags.Float64Var(&o.request.Rate, "rate", 0, "move at most this many messages a second")
	flags.StringVar(&o.request.Reason, "reason", "", "move only what died for this reason: rejected, expired, maxlen or delivery_limit")
	flags.StringVar(&o.request.Destination, "destination", "", "move the messages to this `queue` instead")
	flags.BoolVar(&o.stop, "stop", false, "stop the redrive that is running, and start none")
	o.attach(cmd, o.run)
	completeFlag(cmd, "destination", o.completeQueue)
	completeFlag(cmd, "reason", cobra.FixedCompletions([]string{"rejected", "expired", "maxlen", "delivery_limit"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// check refuses empty values, which would mean no limit, or every message.
func (o *redriveOptions) check(given func(flag string) bool) error {
	r := o.request
	switch {
	case given("count") && r.Count == 0:
		return errors.New("--count must be at least 1; leave it out for no limit")
	case given("rate") && (r.Rate <= 0 || math.IsNaN(r.Rate) || math.IsInf(r.Rate, 0)):
		return errors.New("--rate must be above zero; leave it out for no limit")
	case given("reason") && r.Reason == "", given("destination") && r.Destination == "":
		return errors.New("--reason and --destination cannot be empty")
	case o.stop && r != redriveRequest{}:
		return errors.New("--stop starts no redrive, so it takes no settings for one")
	}
	return nil
}

func (o *redriveOptions) run(cmd *cobra.Command, q managedQueue) error {
	if err := o.check(cmd.Flags().Changed); err != nil {
		return err
	}
	// After a signal, calls have finishTimeout more. To abandon the first would
	// leave a redrive running that the user believes never began.
	interrupted := cmd.Context()
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupted))
	defer cancel()
	defer context.AfterFunc(interrupted, func() { time.AfterFunc(finishTimeout, cancel) })()

	if o.stop {
		job, err := stopRedrive(ctx, q)
		if api.NotFound(err) && q.client.Call(ctx, http.MethodGet, q.path()) == nil {
			return errors.New("this queue has no redrive to stop")
		} else if err != nil {
			return err
		}
		return job.report(cmd)
	}
	job, err := api.Fetch[redriveJob](ctx, q.client, api.Request{Method: http.MethodPost, Path: q.path("redrive"), Body: format.JSON(o.request)})
	if api.Refused(err, http.StatusConflict) {
		return errors.New("this queue is already being redriven; wait for that, or end it with --stop")
	} else if err != nil {
		return err
	}
	if job, err = follow(ctx, interrupted.Done(), q, job); err != nil {
		return fmt.Errorf("lost sight of the redrive, which may go on; end it with --stop: %w", err)
	}
	if err := job.report(cmd); err != nil {
		return err
	}
	switch job.State {
	case "finished":
		return nil
	case "failed":
		return fmt.Errorf("the redrive failed: %s", job.Error)
	}
	return errors.New("the redrive was stopped; the other messages are still in the queue")
}

// follow returns the job once it no longer runs.
func follow(ctx context.Context, interrupted <-chan struct{}, q managedQueue, job redriveJob) (_ redriveJob, err error) {
	bar := newProgressBar("Redriving", job.Total)
	defer func() { _ = bar.Clear() }() // the bar is only decoration
	for job.State == "running" && err == nil {
		_ = bar.Set64(min(job.Moved+job.Skipped, bar.GetMax64()))
		select {
		case <-interrupted:
			return stopRedrive(ctx, q)
		case <-time.After(redrivePollInterval):
			job, err = api.Get[redriveJob](ctx, q.client, q.path("redrive"))
		}
	}
	return job, err
}

// stopRedrive returns the job's final counts.
func stopRedrive(ctx context.Context, q managedQueue) (redriveJob, error) {
	// The job may just have ended by itself.
	if err := q.client.Call(ctx, http.MethodDelete, q.path("redrive")); err != nil && !api.NotFound(err) {
		return redriveJob{}, err
	}
	for {
		job, err := api.Get[redriveJob](ctx, q.client, q.path("redrive"))
		if err != nil || job.State != "running" {
			return job, err
		}
		time.Sleep(redrivePollInterval)
	}
}

func (j redriveJob) report(cmd *cobra.Command) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Moved %d messages and skipped %d.\n", j.Moved, j.Skipped)
	return err
}
