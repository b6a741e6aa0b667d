package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestDefaultIsValid(t *testing.T) {
	for _, config := range []Config{Default(), defaults(16 << 20)} {
		if err := config.Validate(); err != nil {
			t.Error(err)
		}
	}
}

func TestValidateNamesEachField(t *testing.T) {
	err := Config{FrameMax: 2 << 20}.Validate()
	for _, want := range []string{"MaxMessageBytes is 0", "FrameMax is 2097152; make it at most 1048576", "MemoryBytes"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDefaultDataDir(t *testing.T) {
	absolute := t.TempDir()
	for _, test := range []struct {
		goos string
		env  map[string]string
		want string
	}{
		{"linux", map[string]string{"HOME": "/home/a"}, "/home/a/.local/share/kancil"},
		{"linux", map[string]string{"HOME": "/home/a", "XDG_DATA_HOME": absolute}, absolute + "/kancil"},
		{"linux", map[string]string{"HOME": "/home/a", "XDG_DATA_HOME": "relative"}, "/home/a/.local/share/kancil"},
		{"darwin", map[string]string{"HOME": "/Users/a"}, "/Users/a/Library/Application Support/Kancil"},
		{"windows", map[string]string{"LocalAppData": "C:/Users/a/AppData/Local"}, "C:/Users/a/AppData/Local/Kancil"},
		{"linux", nil, ""},
		{"windows", nil, ""},
	} {
		got := defaultDataDir(test.goos, func(name string) string { return test.env[name] })
		if got != filepath.FromSlash(test.want) {
			t.Errorf("%s with %v: got %q, want %q", test.goos, test.env, got, test.want)
		}
	}
}
