package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil"
	"github.com/kancilmq/kancil/internal/config"
)

type serveOptions struct {
	dataDir                            string
	amqpAddrs, httpAddrs, metricsAddrs []string
	logFormat                          string
	configFile                         string

	nodeName, clusterAddr, clusterPeers, clusterSecretFile string
}

func newServeCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until SIGINT or SIGTERM.

Flags beat the environment, which beats the configuration file. That has
rabbitmq.conf's syntax. SIGHUP reloads TLS certificates.`,
		Args: noArguments,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "", "`folder` for definitions and messages (default a per-user folder)")
	flags.StringArrayVar(&o.amqpAddrs, "amqp-addr", nil, "listen on `HOST:PORT`; may be repeated (default 127.0.0.1:5672)")
	flags.StringArrayVar(&o.httpAddrs, "http-addr", nil, "serve the management API on `HOST:PORT`, or none (default 127.0.0.1:15672)")
	flags.StringArrayVar(&o.metricsAddrs, "metrics-addr", nil, "serve Prometheus metrics on `HOST:PORT`, or none (default 127.0.0.1:15692)")
	flags.StringVar(&o.logFormat, "log-format", "", "log as `text` or json (default text)")
	flags.StringVar(&o.configFile, "config", "", "configuration `file`")
	flags.StringVar(&o.nodeName, "node-name", "", "this node's `name`, which a cluster requires")
	flags.StringVar(&o.clusterAddr, "cluster-addr", "", "be part of a cluster, and listen for its nodes on `HOST:PORT`")
	flags.StringVar(&o.clusterPeers, "cluster-peers", "", "all nodes, this one too, as `NAME=HOST:PORT,...` (default wait for join_cluster)")
	flags.StringVar(&o.clusterSecretFile, "cluster-secret-file", "", "`file` with the secret that all nodes share")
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
	if err := cfg.ApplyEnvironment(os.LookupEnv); err != nil {
		return cfg, err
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
	usual := config.Default()
	cfg.HTTPOptional = o.httpAddrs == nil && slices.Equal(cfg.HTTPAddrs, usual.HTTPAddrs)
	cfg.MetricsOptional = o.metricsAddrs == nil && slices.Equal(cfg.MetricsAddrs, usual.MetricsAddrs)
	err = errors.Join(setAddrs(&cfg.AMQPAddrs, o.amqpAddrs, "--amqp-addr", 5672),
		setAddrs(&cfg.HTTPAddrs, o.httpAddrs, "--http-addr", 15672), setAddrs(&cfg.MetricsAddrs, o.metricsAddrs, "--metrics-addr", 15692))
	if err != nil {
		return cfg, err
	}
	if err := o.setCluster(cmd, &cfg.Cluster); err != nil {
		return cfg, err
	}
	switch o.logFormat {
	case "":
	case "text", "json":
		cfg.LogJSON = o.logFormat == "json"
	default:
		return cfg, errors.New("--log-format takes text or json")
	}
	// No log level hides that a setting does nothing.
	log := newLogger(cmd.ErrOrStderr(), slog.LevelWarn, cfg.LogJSON)
	for _, notice := range notices {
		log.Warn(notice.Key+" "+notice.Text, "file", notice.File, "line", notice.Line)
	}
	return cfg, nil
}

// setCluster lays the flags over c, and checks the result.
func (o *serveOptions) setCluster(cmd *cobra.Command, c *config.Cluster) error {
	err := errors.Join(
		setParsed(cmd, "node-name", &c.NodeName, o.nodeName, config.ParseNodeName),
		setParsed(cmd, "cluster-addr", &c.Addr, o.clusterAddr, config.ParseClusterAddr),
		setParsed(cmd, "cluster-peers", &c.Peers, o.clusterPeers, config.ParsePeers),
		setParsed(cmd, "cluster-secret-file", &c.Secret, o.clusterSecretFile, config.ReadClusterSecret))
	if err != nil {
		return err
	}
	return c.Validate()
}

// setParsed parses an empty value too, so that an unset variable in a script is
// an error and not a node outside its cluster.
func setParsed[T any](cmd *cobra.Command, flag string, into *T, given string, parse func(string) (T, error)) (err error) {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	if *into, err = parse(given); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

func setAddrs(into *[]string, given []string, flag string, usualPort int) error {
	if slices.Equal(given, []string{"none"}) {
		*into = nil
		return nil
	}
	for _, addr := range given {
		if _, port, err := net.SplitHostPort(addr); err != nil || port == "" {
			return fmt.Errorf("%s takes HOST:PORT, such as 127.0.0.1:%d, or :%[2]d for every interface", flag, usualPort)
		}
		*into = given
	}
	return nil
}

func newLogger(out io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
}

// announce prints the addresses in one write, so that a reader of one line finds all.
func announce(out io.Writer, server *kancil.Server) error {
	var text []byte
	for _, line := range []struct {
		protocol kancil.Protocol
		format   string
	}{
		{kancil.AMQP, "is listening on amqp://%s"}, {kancil.AMQPS, "is listening on amqps://%s"},
		{kancil.HTTP, "is listening on http://%s"}, {kancil.HTTPS, "is listening on https://%s"},
		{kancil.Metrics, "serves metrics on http://%s/metrics"}, {kancil.MetricsTLS, "serves metrics on https://%s/metrics"},
	} {
		for _, addr := range server.Addrs(line.protocol) {
			text = fmt.Appendf(text, "Kancil "+line.format+"\n", addr)
		}
	}
	_, err := out.Write(text)
	return err
}

func limitMemory(budgetBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(budgetBytes)
	}
}

func (o *serveOptions) run(cmd *cobra.Command, _ []string) error {
	cfg, err := o.loadConfig(cmd)
	if err != nil {
		return err
	}
	log := newLogger(cmd.ErrOrStderr(), cfg.LogLevel, cfg.LogJSON)
	limitMemory(cfg.MemoryBytes)
	log.Info("starting", "data_dir", cfg.DataDir, "memory_budget_mib", cfg.MemoryBytes>>20)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	server, err := kancil.Start(cfg, log)
	if err != nil {
		return err
	}
	if err := announce(cmd.OutOrStdout(), server); err != nil {
		log.Warn("cannot print the listeners' addresses", "error", err)
	}
	for running := true; running; {
		running = false
		select {
		case <-hangUps:
			running = true
			if err := server.ReloadTLS(); err != nil {
				log.Error("cannot reload TLS, so the old certificate stays in use", "error", err)
			}
		case <-cmd.Context().Done():
			log.Info("stopping; a second signal exits at once")
		case <-server.StopAsked():
			log.Info("stopping, as an operator asked")
		case <-server.Failed():
		}
	}
	if err := server.Close(); err != nil {
		return fmt.Errorf("the broker failed: %w", err)
	}
	return nil
}
