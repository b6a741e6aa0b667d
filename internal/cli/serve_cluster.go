package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/kancilmq/kancil"
	"github.com/kancilmq/kancil/internal/config"
	"github.com/kancilmq/kancil/internal/vfs"
)

// localNodes is the size of the cluster that serve-cluster runs.
const localNodes = 3

const localMemoryBytesMin = 128 << 20

// The ports of the other listeners lie as far above the AMQP port as the usual ones do.
const (
	httpPortOffset    = 10_000
	metricsPortOffset = 10_020
	clusterPortOffset = 20_000
	amqpPortMax       = 1<<16 - clusterPortOffset - localNodes
)

type localCluster struct {
	dataDir, host string
	port          int
}

func newServeClusterCommand() *cobra.Command {
	var o localCluster
	cmd := &cobra.Command{
		Use:   "serve-cluster",
		Short: "Run a cluster of three nodes on this machine, to try it out",
		Long: `Run the nodes n1, n2 and n3 in one process, on loopback, until SIGINT or SIGTERM.

Each has its data in a folder of its name. One that is stopped with
kancil ctl --data-dir FOLDER/n2 shutdown stays down while the others go on.`,
		Args: noArguments,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "kancil-cluster", "`folder` for the data of all nodes")
	flags.StringVar(&o.host, "host", "127.0.0.1", "the loopback `address` to listen on")
	flags.IntVar(&o.port, "port", 5672, "the AMQP `port` of n1; n2 and n3 take the next two, and HTTP is 10000 higher")
	return cmd
}

// secret returns the folder's, which it makes at the first start.
func (o *localCluster) secret() (config.SecretBytes, error) {
	path := filepath.Join(o.dataDir, "secret")
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(o.dataDir, 0o700); err == nil {
			err = vfs.WriteFileAtomic(vfs.OS, path, []byte(rand.Text()+"\n"))
		}
	}
	var secret config.SecretBytes
	if err == nil {
		secret, err = config.ReadClusterSecret(path)
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster's secret in %s: %w", path, err)
	}
	return secret, nil
}

// configs shares the memory budget of one broker among the nodes.
func (o *localCluster) configs() (all []config.Config, err error) {
	switch {
	case o.dataDir == "":
		return nil, errors.New("--data-dir is empty; name a folder")
	case !net.ParseIP(o.host).IsLoopback():
		return nil, errors.New("--host takes a loopback address, such as 127.0.0.1; for a real cluster, see kancil serve --help")
	case o.port < 1 || o.port > amqpPortMax:
		return nil, fmt.Errorf("--port takes a number from 1 to %d", amqpPortMax)
	}
	secret, err := o.secret()
	if err != nil {
		return nil, err
	}
	addr := func(offset int) string { return net.JoinHostPort(o.host, strconv.Itoa(o.port+offset)) }
	var peers []config.Peer
	for i := range localNodes {
		peers = append(peers, config.Peer{Name: "n" + strconv.Itoa(i+1), Addr: addr(clusterPortOffset + i)})
	}
	for i, self := range peers {
		cfg := config.Default()
		cfg.DataDir, cfg.MemoryBytes = filepath.Join(o.dataDir, self.Name), max(cfg.MemoryBytes/localNodes, localMemoryBytesMin)
		cfg.AMQPAddrs, cfg.HTTPAddrs, cfg.MetricsAddrs = []string{addr(i)}, []string{addr(httpPortOffset + i)}, []string{addr(metricsPortOffset + i)}
		cfg.Cluster.NodeName, cfg.Cluster.Addr, cfg.Cluster.Peers, cfg.Cluster.Secret = self.Name, self.Addr, peers, secret
		all = append(all, cfg)
	}
	return all, nil
}

func (o *localCluster) run(cmd *cobra.Command, _ []string) error {
	configs, err := o.configs()
	if err != nil {
		return err
	}
	limitMemory(localNodes * configs[0].MemoryBytes)
	log := newLogger(cmd.ErrOrStderr(), slog.LevelInfo, false)
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	var servers []*kancil.Server
	var running sync.WaitGroup
	failures := make([]error, len(configs))
	for i, cfg := range configs {
		name := cfg.Cluster.NodeName
		server, err := kancil.Start(cfg, log.With("on", name))
		if err != nil {
			if taken, ok := errors.AsType[*net.OpError](err); ok && taken.Op == "listen" && taken.Net != "unix" { // serve's cure names flags that this command lacks
				err = fmt.Errorf("%w; stop what uses that address or choose others with --port", taken)
			}
			failures[i] = fmt.Errorf("starting %s: %w", name, err)
			stop()
			break
		}
		servers = append(servers, server)
		running.Go(func() {
			select {
			case <-ctx.Done():
			case <-server.StopAsked():
			case <-server.Failed():
				stop()
			}
			if err := server.Close(); err != nil {
				failures[i] = fmt.Errorf("%s failed: %w", name, err)
			}
		})
	}
	go func() {
		running.Wait()
		stop()
	}()
	if allReady(ctx, servers) {
		if err := announceCluster(cmd.OutOrStdout(), configs); err != nil {
			log.Warn("cannot print the listeners' addresses", "error", err)
		}
	}
	running.Wait()
	return errors.Join(failures...)
}

// allReady waits until every server takes clients, or the context ends.
func allReady(ctx context.Context, servers []*kancil.Server) bool {
	for _, server := range servers {
		for ctx.Err() == nil && server.Ready() != nil {
			time.Sleep(50 * time.Millisecond)
		}
	}
	return ctx.Err() == nil
}

func announceCluster(out io.Writer, configs []config.Config) error {
	text := []byte("Kancil's cluster is ready. Log in as guest, with the password guest. Ctrl-C stops it.\n")
	for _, cfg := range configs {
		text = fmt.Appendf(text, "%s  amqp://%s  http://%s  metrics http://%s/metrics  --data-dir %s\n",
			cfg.Cluster.NodeName, cfg.AMQPAddrs[0], cfg.HTTPAddrs[0], cfg.MetricsAddrs[0], cfg.DataDir)
	}
	_, err := out.Write(text)
	return err
}
