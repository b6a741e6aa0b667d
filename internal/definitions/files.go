package definitions

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kancilmq/kancil/internal/catalog"
)

// Files are definitions files that are imported together, so that one may refer
// to what another defines.
type Files []*file

type file struct {
	path   string
	data   []byte
	parsed catalog.Definitions
}

// ReadFiles reads files, and the files of folders in order of name. It passes over
// a folder's folders and hidden files, which a Kubernetes volume has.
func ReadFiles(paths []string) (files Files, err error) {
	for _, path := range paths {
		names, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				return nil, err
			}
			files = append(files, &file{path: name, data: data})
		}
	}
	return files, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path) // reading it reports the error
	return err == nil && info.IsDir()
}

func expand(path string) (names []string, err error) {
	if !isFolder(path) {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if name := filepath.Join(path, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && !isFolder(name) {
			names = append(names, name)
		}
	}
	return names, err
}

// Digest changes whenever the contents do.
func (files Files) Digest() string {
	digest := sha256.New()
	for _, f := range files {
		fmt.Fprintln(digest, len(f.data))
		digest.Write(f.data)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// Parse returns the definitions of all the files.
func (files Files) Parse(hash Hasher) (all catalog.Definitions, err error) {
	for _, f := range files {
		if f.parsed, err = Parse(f.data, "", hash); err != nil {
			return catalog.Definitions{}, fmt.Errorf("%s: %w", f.path, err)
		}
		all.Add(f.parsed)
	}
	return all, nil
}

// Locate adds to the error from importing what Parse returned the files that have
// the wrong entry.
func (files Files) Locate(err error) error {
	wrong, ok := errors.AsType[*catalog.EntryError](err)
	var paths []string
	for _, f := range files {
		if ok && f.parsed.Has(wrong.Entry) {
			paths = append(paths, f.path)
		}
	}
	if paths == nil {
		return err
	}
	return fmt.Errorf("%s: %w", strings.Join(paths, " or "), err)
}
