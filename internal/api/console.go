package api

import (
	"net/http"
	"path"
	"strings"

	"github.com/kancilmq/kancil/internal/console"
)

// serveConsole answers a request for one of the console's files, which need no
// login, and reports whether it was one.
func (c *call) serveConsole() bool {
	r := c.request
	rest, under := strings.CutPrefix(r.URL.Path, c.options.PathPrefix)
	if !under || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	if rest == "" && c.options.PathPrefix != "" {
		// The page's links need the slash. This one is relative too, since a proxy may add to the prefix.
		c.response.Header().Set("Location", path.Base(c.options.PathPrefix)+"/")
		c.response.WriteHeader(http.StatusFound)
		return true
	}
	file := console.Find(rest)
	if file != nil {
		file.ServeHTTP(c.response, r)
	}
	return file != nil
}
