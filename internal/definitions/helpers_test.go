package definitions

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func sample(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + name + ".json")
	must(tb, err)
	return string(data)
}

func fastHash(plain []byte) (password.Hash, error) { return password.Public(plain), nil }

func newCatalog(tb testing.TB) *catalog.Catalog {
	tb.Helper()
	j, err := journal.OpenLocal(vfs.NewMem(), "catalog", wal.Options{FileBytes: 64 << 10})
	must(tb, err)
	c, err := catalog.Open(j, catalog.Options{CheckpointBytes: 1 << 20, Sampler: stats.NewSampler(0), Logger: slog.New(slog.DiscardHandler)})
	must(tb, err)
	tb.Cleanup(func() { must(tb, c.Close()) })
	return c
}

func load(c *catalog.Catalog, text, into string) error {
	d, err := Parse([]byte(text), into, fastHash)
	if err != nil {
		return err
	}
	return c.Import(d)
}

func catalogOf(tb testing.TB, text string) *catalog.Catalog {
	tb.Helper()
	c := newCatalog(tb)
	must(tb, load(c, text, ""))
	return c
}

func exported(tb testing.TB, c *catalog.Catalog, vhost string) string {
	tb.Helper()
	var text strings.Builder
	must(tb, Export(&text, c, vhost, "1.2.3"))
	return text.String()
}

func wantText(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%s is missing from:\n%s", part, text)
		}
	}
}
