package catalog

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"testing"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openOn(t *testing.T, disk *vfs.Mem) *Catalog {
	t.Helper()
	j, err := journal.OpenLocal(disk, "catalog", wal.Options{FileBytes: 512})
	succeed(t, err)
	c, err := Open(j, Options{CheckpointBytes: 1 << 20, Sampler: stats.NewSampler(0), Logger: slog.New(slog.DiscardHandler)})
	succeed(t, err)
	t.Cleanup(func() { _ = c.Close() }) // its disk may have lost power
	return c
}

func lengthPolicy(name string, operator bool, length int64) Policy {
	return Policy{VHost: "v", Name: name, Operator: operator, Pattern: "^(?!other)", ApplyTo: "queues", Definition: wire.Table(nil).Append("max-length", wire.Int(length))}
}

// operate leaves documents of every kind, some of them replaced or removed.
func operate(t *testing.T, c *Catalog) {
	hash := password.Public([]byte("secret"))
	for _, d := range []Document{
		VHostSpec{Name: "v", Tags: []string{"eu"}, DefaultQueueType: settings.Quorum}, VHostSpec{Name: "gone"},
		User{Name: "u", PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: []string{"monitoring"}}, User{Name: "gone"},
		Permission{User: "u", VHost: "v", Read: "^jobs$"}, Permission{User: "gone", VHost: "v"}, Permission{User: "u", VHost: "gone"},
		TopicPermission{User: "u", VHost: "v", Exchange: "amq.topic", Write: "^{username}$"},
		Limit{User: "u", Name: MaxChannels, Value: 3}, Limit{VHost: "v", Name: MaxQueues, Value: 2},
		Parameter{Name: ClusterName, Value: json.RawMessage(`"shop"`)}, lengthPolicy("p", false, 1), lengthPolicy("gone", true, 2),
		Policy{VHost: "v", Name: "spare", Pattern: "fanout", ApplyTo: "exchanges", Definition: wire.Table(nil).Append(settings.AlternateExchange, wire.String("amq.direct"))},
	} {
		_, err := c.Put(d)
		succeed(t, err)
	}
	for _, name := range []string{"jobs", "other"} {
		q, _, err := c.VHost("v").DeclareQueue(QueueSpec{Name: name, Durable: true})
		succeed(t, err)
		succeed(t, q.SetPaused(true))
	}
	succeed(t, c.VHost("v").Find("other").SetPaused(false))
	succeed(t, c.Import(Definitions{Documents: []Document{lengthPolicy("p", false, 20), lengthPolicy("p", true, 10)}}))
	for _, d := range []Document{User{Name: "gone"}, VHostSpec{Name: "gone"}, lengthPolicy("gone", true, 0)} {
		_, err := c.Remove(d)
		succeed(t, err)
	}
}

func TestWhatOperatorsSetSurvivesPowerLoss(t *testing.T) {
	for _, checkpointed := range []bool{false, true} {
		t.Run(fmt.Sprint("checkpointed=", checkpointed), func(t *testing.T) {
			disk := vfs.NewMem()
			before := openOn(t, disk)
			if operate(t, before); checkpointed {
				before.checkpoint()
			}
			disk.PowerOff()
			c := openOn(t, disk.Reboot())
			if got, want := c.Export(""), before.Export(""); !reflect.DeepEqual(got, want) || len(got.Documents) != 10 {
				t.Errorf("recovered %v, want ten documents in %v", got, want)
			}
			v := c.VHost("v")
			if jobs := v.Find("jobs").Settings(); !jobs.Paused || jobs.MaxLength != 10 || jobs.Label != settings.Quorum {
				t.Errorf("the paused queue under policies runs by %+v", jobs)
			}
			if other := v.Find("other").Settings(); other.Paused || other.MaxLength != settings.None {
				t.Errorf("the resumed queue under none runs by %+v", other)
			}
			if v.exchange("amq.fanout").alternate.Load() == nil {
				t.Error("the exchange has lost its policy's alternate")
			}
			g, topic := v.Grant("u"), v.exchange("amq.topic")
			if !g.Allows(Read, "jobs") || g.Allows(Read, "other") || !g.AllowsKey(Write, topic, []byte("u")) || g.AllowsKey(Write, topic, []byte("x")) || v.Grant("gone").Admitted() {
				t.Error("the permissions have changed")
			}
		})
	}
}
