package broker

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/vfs"
)

func TestDataDirectoryOfAnotherFormatIsRefusedAndLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, options := vfs.NewMem(), crampedOptions(0)
		mark := func(text string) {
			if err := vfs.WriteFileAtomic(disk, filepath.Join(options.DataDir, formatFile), []byte(text)); err != nil {
				t.Fatal(err)
			}
		}
		if err := mustOpenClient(t, disk, options).stop(); err != nil {
			t.Fatal(err)
		}
		for _, other := range []string{"kancil 2", "kancil 10", "kancil 0", ""} {
			mark(other + "\n")
			before := disk.Steps()
			c, err := openClient(t, disk, options)
			if err == nil {
				t.Fatalf("format %q was opened: %v", other, c.stop())
			}
			if want := `it has format "` + other + `", and this release reads "kancil 1"`; !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %q, want %q in it", err, want)
			}
			if steps := disk.Steps() - before; steps > 1 { // making sure that the directory exists
				t.Errorf("refusing took %d steps that may change the disk", steps)
			}
		}
		mark(format)
		if err := mustOpenClient(t, disk, options).stop(); err != nil { // so no refusal kept the lock
			t.Fatal(err)
		}
	})
}
