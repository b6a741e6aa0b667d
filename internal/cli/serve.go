package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil"
	"github.com/kancilmq/kancil/internal/config"
)

type serveOptions struct {
	dataDir    string
	amqpAddrs  []string
	configFile string
}

func newServeCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until SIGINT or SIGTERM.

Flags beat the configuration file, which has rabbitmq.conf's syntax.`,
		Args: noArguments,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "", "`folder` for definitions and messages (default a per-user folder)")
	flags.StringArrayVar(&o.amqpAddrs, "amqp-addr", nil, "listen on `HOST:PORT`; may be repeated (default 127.0.0.1:5672)")
	flags.StringVar(&o.configFile, "config", "", "configuration `file`")
	return cmd
}

// loadConfig lays the flags over the file, and the file over the defaults.
func (o *serveOptions) loadConfig(cmd *cobra.Command) (cfg config.Config, err error) {
	var notices []config.Notice
	if cmd.Flags().Changed("config") {
		if cfg, notices, err = config.Load(o.configFile); err != nil {
			return cfg, err
		}
	} else {
		cfg = config.Default()
	}
	// An empty --data-dir, as from an unset variable, must not select other data.
	if cmd.Flags().Changed("data-dir") {
		if cfg.DataDir = o.dataDir; o.dataDir == "" {
			return cfg, errors.New("--data-dir is empty; name a folder")
		}
	}
	if cfg.DataDir == "" {
		return cfg, errors.New("there is no home directory to keep data in; pass --data-dir")
	}
	for _, addr := range o.amqpAddrs {
		if _, port, err := net.SplitHostPort(addr); err != nil || port == "" {
			return cfg, errors.New("--amqp-addr takes HOST:PORT, such as 127.0.0.1:5672, or :5672 for every interface")
		}
		cfg.AMQPAddrs = o.amqpAddrs
	}
	// No log level hides that a setting does nothing.
	log := newLogger(cmd.ErrOrStderr(), slog.LevelWarn)
	for _, notice := range notices {
		log.Warn(notice.Key+" "+notice.Text, "file", notice.File, "line", notice.Line)
	}
	return cfg, nil
}

func newLogger(out io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
}

func (o *serveOptions) run(cmd *cobra.Command, _ []string) error {
	cfg, err := o.loadConfig(cmd)
	if err != nil {
		return err
	}
	log := newLogger(cmd.ErrOrStderr(), cfg.LogLevel)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MemoryBytes)
	}
	log.Info("starting", "data_dir", cfg.DataDir, "memory_budget_mib", cfg.MemoryBytes>>20)
	server, err := kancil.Start(cfg, log)
	if err != nil {
		return err
	}
	for _, addr := range server.AMQPAddrs() {
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "Kancil is listening on amqp://%s\n", addr); err != nil {
			log.Warn("cannot print the listener's address", "addr", addr, "error", err)
		}
	}
	select {
	case <-cmd.Context().Done():
		log.Info("stopping; a second signal exits at once")
	case <-server.Failed():
	}
	if err := server.Close(); err != nil {
		return fmt.Errorf("the broker failed: %w", err)
	}
	return nil
}
