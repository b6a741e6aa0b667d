package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Error is a line of a configuration file that stops start-up.
type Error struct {
	File string
	Line int
	Key  string // empty if the line has none
	Err  error  // the cause and its cure
}

// Error reads "file:line: key: cause; cure".
func (e *Error) Error() string {
	if e.Key == "" {
		return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
	}
	return fmt.Sprintf("%s:%d: %s: %v", e.File, e.Line, e.Key, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Notice is a line that was accepted but does not take effect as written.
// The caller logs it.
type Notice struct {
	File string
	Line int
	Key  string
	Text string // continues a sentence that starts with the key
}

// String reads "file:line: key has no effect: reason".
func (n Notice) String() string {
	return fmt.Sprintf("%s:%d: %s %s", n.File, n.Line, n.Key, n.Text)
}

// Load returns Default changed by the file at path. The error joins one
// *Error for each line that is refused.
func Load(path string) (Config, []Notice, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	return parse(path, data, hostMemoryBytes())
}

// loader is the state of reading one file.
type loader struct {
	file    string
	lineOf  map[string]int // the last line that sets each key
	config  Config
	notices []Notice
	errs    []error

	// Keys that depend on each other are kept here until the whole file is
	// read, so that their order does not matter.
	memory    memorySettings
	disk      diskSettings
	access    accessSettings
	listeners listenerSettings
	tls       map[string]*tlsSettings // by the prefix of their keys
}

func parse(file string, data []byte, hostMemoryBytes int64) (Config, []Notice, error) {
	entries, err := parseEntries(file, data)
	if err != nil {
		return Config{}, nil, err
	}
	l := &loader{file: file, lineOf: map[string]int{}, config: defaults(hostMemoryBytes), tls: map[string]*tlsSettings{}}
	for _, e := range entries {
		l.lineOf[e.key] = e.line
	}
	for _, e := range entries {
		if last := l.lineOf[e.key]; last != e.line { // as in RabbitMQ, the last one counts
			l.notice(e.line, e.key, fmt.Sprintf("has no effect: line %d sets it again", last))
		} else if err := l.apply(e); err != nil {
			l.fail(e.key, err)
		}
	}
	if len(l.errs) == 0 { // or a refused line would also be reported as missing
		l.resolveMemory(hostMemoryBytes)
		l.resolveDisk(hostMemoryBytes)
		l.resolveListeners()
		l.resolveAccess()
		l.config.Cluster.TLS = l.tlsUnder(prefixClusterTLS).TLS
	}
	if len(l.errs) > 0 {
		return Config{}, nil, errors.Join(l.errs...)
	}
	slices.SortStableFunc(l.notices, func(a, b Notice) int { return cmp.Compare(a.Line, b.Line) })
	return l.config, l.notices, nil
}

func (l *loader) apply(e entry) error {
	handle := findHandler(e.key)
	if handle == nil {
		return unknownKeyError(e.key)
	}
	return handle(l, e)
}

// parsePath makes a path relative to the file that holds it, so that the
// broker finds the same data from any working directory.
func (l *loader) parsePath(path string) (string, error) {
	if err := checkPath(path); err != nil || filepath.IsAbs(path) {
		return path, err
	}
	return filepath.Join(filepath.Dir(l.file), path), nil
}

func (l *loader) notice(line int, key, text string) {
	l.notices = append(l.notices, Notice{File: l.file, Line: line, Key: key, Text: text})
}

func (l *loader) noticeIfSet(key, text string) {
	if line, ok := l.lineOf[key]; ok {
		l.notice(line, key, text)
	}
}

// fail refuses the line of a key that the file has.
func (l *loader) fail(key string, err error) {
	l.errs = append(l.errs, &Error{File: l.file, Line: l.lineOf[key], Key: key, Err: err})
}

func (l *loader) has(key string) bool { return l.lineOf[key] != 0 }

// keysUnder returns the file's keys that continue a prefix, in the file's order.
func (l *loader) keysUnder(prefix string) []string {
	var found []string
	for key := range l.lineOf {
		if strings.HasPrefix(key, prefix+".") {
			found = append(found, key)
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(l.lineOf[a], l.lineOf[b]) })
	return found
}

// noticeUnder gives a notice to each key under a prefix that has none yet.
func (l *loader) noticeUnder(prefix, text string) {
	for _, key := range l.keysUnder(prefix) {
		if !slices.ContainsFunc(l.notices, func(n Notice) bool { return n.Line == l.lineOf[key] }) {
			l.noticeIfSet(key, text)
		}
	}
}
