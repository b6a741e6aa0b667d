package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	file      string
	lineOf    map[string]int // the last line that sets each key
	config    Config
	listeners []string
	memory    memorySettings
	notices   []Notice
}

func parse(file string, data []byte, hostMemoryBytes int64) (Config, []Notice, error) {
	entries, err := parseEntries(file, data)
	if err != nil {
		return Config{}, nil, err
	}
	l := &loader{file: file, lineOf: map[string]int{}, config: defaults(hostMemoryBytes)}
	for _, e := range entries {
		l.lineOf[e.key] = e.line
	}
	var errs []error
	for _, e := range entries {
		if last := l.lineOf[e.key]; last != e.line { // as in RabbitMQ, the last one counts
			l.notice(e.line, e.key, fmt.Sprintf("has no effect: line %d sets it again", last))
		} else if err := l.apply(e); err != nil {
			errs = append(errs, &Error{File: file, Line: e.line, Key: e.key, Err: err})
		}
	}
	if len(errs) > 0 {
		return Config{}, nil, errors.Join(errs...)
	}
	if len(l.listeners) > 0 {
		l.config.AMQPAddrs = l.listeners
	}
	l.resolveMemory(hostMemoryBytes)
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

// resolvePath makes a path relative to the file that holds it, so that the
// broker finds the same data from any working directory.
func (l *loader) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(l.file), path)
}

func (l *loader) notice(line int, key, text string) {
	l.notices = append(l.notices, Notice{File: l.file, Line: line, Key: key, Text: text})
}

func (l *loader) noticeIfSet(key, text string) {
	if line, ok := l.lineOf[key]; ok {
		l.notice(line, key, text)
	}
}
