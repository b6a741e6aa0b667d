// Package console serves the files of the web console.
//
// Invariant: dist is what `make console` builds from the source in /console, and
// it refers to everything by a relative URL, so that it works under any prefix.
package console

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

//go:embed dist
var dist embed.FS

// policy lets the page load only its own files and call only its own origin.
// With trusted types and no policy for them, no string can become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A File is one of the console's.
type File struct {
	contentType string // stated, since package mime trusts the system's tables
	load        func() content
}

type content struct {
	plain, gzipped []byte
	digest         [sha256.Size]byte
}

var files = map[string]*File{
	"/":             newFile("index.html", "text/html; charset=utf-8"),
	"/console.js":   newFile("console.js", "text/javascript; charset=utf-8"),
	"/console.css":  newFile("console.css", "text/css; charset=utf-8"),
	"/icon.svg":     newFile("icon.svg", "image/svg+xml"),
	"/licenses.txt": newFile("licenses.txt", "text/plain; charset=utf-8"),
}

func newFile(name, contentType string) *File {
	return &File{contentType, sync.OnceValue(func() content {
		plain, err := dist.ReadFile("dist/" + name)
		if err != nil {
			panic(err)
		}
		var gzipped bytes.Buffer
		w := gzip.NewWriter(&gzipped)
		_, _ = w.Write(plain) // a Buffer takes everything
		_ = w.Close()
		return content{plain, gzipped.Bytes(), sha256.Sum256(plain)}
	})}
}

// Find returns the file at a path, or nil.
func Find(path string) *File { return files[path] }

// ServeHTTP keeps a content security policy that the response already has.
func (f *File) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, header := f.load(), w.Header()
	if header.Get("Content-Security-Policy") == "" {
		header.Set("Content-Security-Policy", policy)
	}
	header.Set("Content-Type", f.contentType)
	header.Set("Cache-Control", "no-cache") // an upgrade must show at the next load
	header.Set("Vary", "Accept-Encoding")
	body, encoding := c.plain, "identity"
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		body, encoding = c.gzipped, "gzip"
		header.Set("Content-Encoding", encoding)
	}
	header.Set("ETag", fmt.Sprintf(`"%x-%s"`, c.digest[:12], encoding))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}
