package api

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// prefix starts the path of every route.
const prefix = "/api"

// A route is one operation of the API.
type route struct {
	pattern  string // the method, a space and the path after prefix, with {parameters}
	access   access
	summary  string
	endpoint endpoint
}

func (r *route) split() (method, path string) {
	method, path, _ = strings.Cut(r.pattern, " ")
	return method, path
}

// A mux finds routes. It is not an http.ServeMux, which redirects paths that
// hold "//", "." or "..": here those are names, the first the default exchange's.
type mux []muxEntry

type muxEntry struct {
	*route
	method   string
	segments []string
}

func newMux(routes []route) mux {
	var m mux
	for i := range routes {
		method, path := routes[i].split()
		m = append(m, muxEntry{&routes[i], method, strings.Split(path, "/")})
	}
	// "{" sorts after every letter, so a literal is tried before a parameter.
	slices.SortFunc(m, func(a, b muxEntry) int { return slices.Compare(a.segments, b.segments) })
	return m
}

// find returns the route of a path under base, and its parameters. If there is
// no route, allowed has the methods that the path does take.
func (m mux) find(r *http.Request, base string) (found *route, parameters map[string]string, allowed []string) {
	segments := segmentsOf(r.URL, base)
	for _, entry := range m {
		parameters, ok := entry.match(segments)
		switch {
		case !ok:
		case entry.method == r.Method, entry.method == http.MethodGet && r.Method == http.MethodHead:
			return entry.route, parameters, nil
		default:
			allowed = append(allowed, entry.method)
		}
	}
	slices.Sort(allowed)
	return nil, nil, slices.Compact(allowed)
}

// segmentsOf splits a path before it decodes it, since %2F is part of a name.
func segmentsOf(u *url.URL, base string) []string {
	// EscapedPath alone would turn %2F into a slash if the client also sent a
	// character unescaped that it should have escaped, as curl does.
	path := u.RawPath
	if path == "" {
		path = u.EscapedPath()
	}
	path, ok := strings.CutPrefix(path, base)
	if !ok {
		return nil
	}
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // the server refuses a bad escape
	}
	return segments
}

func (e *muxEntry) match(segments []string) (parameters map[string]string, ok bool) {
	if len(segments) != len(e.segments) {
		return nil, false
	}
	for i, want := range e.segments {
		name, isParameter := parameterName(want)
		switch {
		case !isParameter && segments[i] == want:
		case isParameter && (segments[i] != "" || name == "exchange"): // only an exchange may have no name
			if parameters == nil {
				parameters = map[string]string{}
			}
			parameters[name] = segments[i]
		default:
			return nil, false
		}
	}
	return parameters, true
}

func parameterName(segment string) (name string, ok bool) {
	return strings.CutPrefix(strings.TrimSuffix(segment, "}"), "{")
}
