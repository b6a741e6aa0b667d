package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	description, err := os.ReadFile("../protocol.txt")
	if err != nil {
		t.Fatal(err)
	}
	files, err := generate(string(description))
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob("../*_gen.go")
	if err != nil || len(paths) != len(files) {
		t.Fatalf("found %v (%v), want %d generated files", paths, err, len(files))
	}
	for _, path := range paths {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, files[filepath.Base(path)]) {
			t.Errorf("%s is out of date (%v); run go generate ./internal/wire", path, err)
		}
	}
}

func TestMistakesInTheDescriptionNameTheirLine(t *testing.T) {
	for _, description := range []string{
		"\nopen 10",
		"\nclass tx ninety",
		"class tx 90\nselect",
		"class tx 90\nselect 70000",
		"class tx 90\nselect 10 mode:float",
	} {
		if _, err := generate(description); err == nil || !strings.HasPrefix(err.Error(), "protocol.txt:2:") {
			t.Errorf("generate(%q) = %v, want an error for line 2", description, err)
		}
	}
}
