package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// entry is one "key = value" line, without its quotes and comment.
type entry struct {
	line  int
	key   string
	value string
}

var (
	lineEnding      = regexp.MustCompile(`\r\n|\r|\n`)
	keySyntax       = regexp.MustCompile(`^(?:\\\.|[\w-])+(?:\.(?:\\\.|[\w-])+)*$`)
	includeSyntax   = regexp.MustCompile(`^include\s+[^=\s]`)
	variableSyntax  = regexp.MustCompile(`\$\(\w+\)`)
	errNotASetting  = errors.New("this is not a setting; write key = value, or start a comment with #")
	errErlangTerms  = errors.New("this is not a setting; write key = value (the Erlang terms of rabbitmq.config and advanced.config are not read)")
	errInclude      = errors.New("include is not supported; copy the included settings into this file")
	errOpenQuote    = errors.New("the quote is not closed; end the value with ' on the same line")
	errAfterQuote   = errors.New("text follows the closing quote; remove it, or start a comment with #")
	errMissingValue = errors.New("the value is missing; give one or remove the line")
)

// parseEntries stops at the first malformed line: what follows may be the
// rest of a secret, which must not be reported as a key.
func parseEntries(file string, data []byte) ([]entry, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("%s is not text; save it as UTF-8: %w", file, err)
	}
	var entries []entry
	for i, line := range lineEnding.Split(string(text), -1) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, err := parseLine(line)
		if err != nil {
			return nil, &Error{File: file, Line: i + 1, Key: key, Err: err}
		}
		entries = append(entries, entry{line: i + 1, key: key, value: value})
	}
	return entries, nil
}

// parseLine follows RabbitMQ: # starts a comment anywhere outside single
// quotes, and double quotes are ordinary characters.
func parseLine(line string) (key, value string, err error) {
	key, value, found := strings.Cut(line, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	switch {
	case includeSyntax.MatchString(line):
		return "", "", errInclude
	case line[0] == '[' || line[0] == '{' || line[0] == '%':
		return "", "", errErlangTerms
	case !found || !keySyntax.MatchString(key):
		return "", "", errNotASetting
	}
	if quoted, ok := strings.CutPrefix(value, "'"); ok {
		inside, rest, closed := strings.Cut(quoted, "'")
		if !closed {
			return key, "", errOpenQuote
		}
		if rest = strings.TrimSpace(rest); rest != "" && rest[0] != '#' {
			return key, "", errAfterQuote
		}
		return key, inside, nil
	}
	value, _, _ = strings.Cut(value, "#")
	if value = strings.TrimSpace(value); value == "" {
		return key, "", errMissingValue
	}
	return key, value, nil
}

// expandVariables replaces each $(NAME) with that environment variable.
func expandVariables(value string) (string, error) {
	var err error
	expanded := variableSyntax.ReplaceAllStringFunc(value, func(reference string) string {
		name := reference[len("$(") : len(reference)-len(")")]
		text, ok := os.LookupEnv(name)
		if !ok {
			err = fmt.Errorf("the environment variable %s is not set; set it or write the value here", name)
		}
		return text
	})
	return expanded, err
}
