package broker

import (
	"log/slog"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/cluster"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// Options are what a broker is opened with. Begin with OptionsFor.
type Options struct {
	FS      vfs.FS
	DataDir string
	Logger  *slog.Logger

	// TransactionBytes bounds the uncommitted messages of all sessions, apart
	// from large bodies, which are in the store.
	TransactionBytes int
	// ConsumerTimeout is for consumers that have none of their own; 0 is none.
	ConsumerTimeout time.Duration
	// MaxMessageBytes and PropertiesBytesMax bound what PublishNow takes.
	MaxMessageBytes    int64
	PropertiesBytesMax int
	// HistoryBytes bounds the past figures kept for charts.
	HistoryBytes int64

	// Publishers are blocked while FreeBytes gives less than DiskFreeLimit for DataDir.
	DiskFreeLimit int64
	FreeBytes     func(dir string) (int64, error)

	// ClusterName is for a single node whose catalog has none.
	ClusterName string
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// GuestLike is one more of those, for as long as their password is "guest".
	GuestLike string
	// CheckPassword, if set, may refuse a new password.
	CheckPassword func(string) error
	// Provision is called at each start, before any rule acts. It may define things,
	// and must if the catalog is blank.
	Provision func(*Broker) error

	Catalog      catalog.Options
	CatalogFiles wal.Options
	Store        store.Options
	StoreFiles   wal.Options

	// Cluster makes the broker a node of one, unless it is nil. The broker fills in
	// its disk, its logger and the options of its files.
	Cluster *cluster.Options
	// StoreFor takes the place of Store there, for each of some shards and the node's own.
	StoreFor func(shards int) store.Options
	// PendingBytes bounds the messages that one shard has yet to answer.
	PendingBytes int
}

// OptionsFor returns the options for a directory on disk and a memory budget.
func OptionsFor(dataDir string, budgetBytes int64, logger *slog.Logger) Options {
	return Options{
		FS:                 vfs.OS,
		DataDir:            dataDir,
		Logger:             logger,
		TransactionBytes:   int(min(budgetBytes/4, 1<<30)),
		MaxMessageBytes:    128 << 20,
		PropertiesBytesMax: 128<<10 - 64, // what fits the usual frame
		HistoryBytes:       min(budgetBytes/64, 64<<20),
		FreeBytes:          vfs.FreeBytes,
		LoopbackUsers:      []string{guest},
		Provision:          provisionGuest,
		Catalog:            catalog.Options{CheckpointBytes: 2 << 20},
		CatalogFiles:       wal.Options{FileBytes: 1 << 20, SpareFiles: 2},
		StoreFor:           func(shards int) store.Options { return store.OptionsFor(budgetBytes/int64(shards+1), logger) },
		PendingBytes:       int(min(budgetBytes/128, 8<<20)),
		Store:              store.OptionsFor(budgetBytes, logger),
	}
}

const guest = "guest"

// FirstDefinitions returns a vhost, and a user with rights in it.
func FirstDefinitions(user catalog.User, rights catalog.Permission) catalog.Definitions {
	rights.User = user.Name
	vhost := catalog.VHostSpec{Name: rights.VHost, Description: "Default virtual host"}
	return catalog.Definitions{Documents: []catalog.Document{user, vhost, rights}}
}

func provisionGuest(b *Broker) error {
	if !b.catalog.Blank() {
		return nil
	}
	hash := password.Public([]byte(guest))
	return b.catalog.Import(FirstDefinitions(
		catalog.User{Name: guest, PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: []string{"administrator"}},
		catalog.Permission{VHost: "/", Configure: ".*", Write: ".*", Read: ".*"}))
}
