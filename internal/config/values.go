package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

func parseInteger(value string, least, most int64, unit string) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("give a whole number of %s from %d to %d", unit, least, most)
	}
	return n, nil
}

func parseMilliseconds(value string, least, most int64) (time.Duration, error) {
	milliseconds, err := parseInteger(value, least, most, "milliseconds")
	return time.Duration(milliseconds) * time.Millisecond, err
}

// parseLimit returns 0 for no limit. It refuses a written 0, with which
// RabbitMQ allows nothing.
func parseLimit(value string) (int, error) {
	if value == "infinity" {
		return 0, nil
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return 0, errors.New("give a whole number above 0, or infinity")
	}
	return n, nil
}

func parseChoice[T ~string](value string, choices ...T) (T, error) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); names[i] == value {
			return choice, nil
		}
	}
	return "", errors.New("give " + strings.Join(names, " or "))
}

func parseBool(value string) (bool, error) {
	_, err := parseChoice(value, "true", "false")
	return value == "true", err
}

// parseName reads what AMQP carries as a short string.
func parseName(value string) (string, error) {
	if value == "" || len(value) > math.MaxUint8 || strings.ContainsRune(value, utf8.RuneError) {
		return "", errors.New("give a name of 1 to 255 bytes, in UTF-8")
	}
	return value, nil
}

// RabbitMQ has two sets of units: KB is 1024 bytes in frame_max, but 1000 in
// the memory keys. These are the factors from one prefix to the next.
const (
	protocolKilo = 1024
	memoryKilo   = 1000
)

// sizeBytesMax is far above any machine's memory, and exact as a float64.
const sizeBytesMax = 1 << 60

var sizeSyntax = regexp.MustCompile(`(?i)^(\d+) *(?:([kmgtp])(i?))?b?$`)

// parseSize reads a whole number with an optional unit. A unit with an i, such
// as Mi or MiB, is a power of 1024; any other is a power of kilo.
func parseSize(value string, kilo int64) (bytes int64, ok bool) {
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(value))
	if parts == nil {
		return 0, false
	}
	digits, prefix, binary := parts[1], parts[2], parts[3] != ""
	bytes, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, false
	}
	if binary {
		kilo = 1024
	}
	if prefix != "" {
		for range strings.Index("kmgtp", prefix) + 1 {
			if bytes > math.MaxInt64/kilo {
				return 0, false
			}
			bytes *= kilo
		}
	}
	return bytes, bytes <= sizeBytesMax
}

func parseProtocolSize(value string, least, most int64) (int64, error) {
	bytes, ok := parseSize(value, protocolKilo)
	if !ok || bytes < least || bytes > most {
		return 0, fmt.Errorf("give a size from %d to %d bytes (%dMiB), as a whole number with an optional unit", least, most, most>>20)
	}
	return bytes, nil
}

func parseMemorySize(value string) (int64, error) {
	bytes, ok := parseSize(value, memoryKilo)
	if !ok || bytes < memoryBytesMin {
		return 0, errors.New("give a size of at least 32MiB, as a whole number with an optional unit, such as 1500MB or 2GiB")
	}
	return bytes, nil
}

func parseFraction(value string) (float64, error) {
	fraction, err := strconv.ParseFloat(value, 64)
	if err == nil && fraction > 0 && fraction <= 1 {
		return fraction, nil
	}
	return 0, errors.New("give a fraction above 0 and at most 1, such as 0.4")
}

var hostNameSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.-]*$`)

// parseListener turns PORT or HOST:PORT into an address for net.Listen. As in
// RabbitMQ, a port alone means every interface, and an IPv6 address needs no
// brackets.
func parseListener(value string) (string, error) {
	errListener := errors.New("give a port or an address with a port, such as 5672, 127.0.0.1:5672 or ::1:5672")
	host, port := "", value
	if colon := strings.LastIndexByte(value, ':'); colon >= 0 {
		host, port = value[:colon], value[colon+1:]
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
		if _, err := netip.ParseAddr(host); err != nil && !hostNameSyntax.MatchString(host) {
			return "", errListener
		}
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", errListener
	}
	return net.JoinHostPort(host, port), nil
}

// logLevels maps RabbitMQ's levels to slog's. Kancil logs nothing above
// error, so the more severe ones still show errors.
var logLevels = map[string]slog.Level{
	"debug":     slog.LevelDebug,
	"info":      slog.LevelInfo,
	"notice":    slog.LevelInfo + 2,
	"warning":   slog.LevelWarn,
	"error":     slog.LevelError,
	"critical":  slog.LevelError,
	"alert":     slog.LevelError,
	"emergency": slog.LevelError,
	"none":      math.MaxInt32,
}

func parseLogLevel(value string) (slog.Level, error) {
	level, ok := logLevels[strings.ToLower(value)]
	if !ok {
		return 0, errors.New("give one of debug, info, notice, warning, error, critical, alert, emergency and none")
	}
	return level, nil
}

// checkPath refuses what would quietly make a folder with an odd name.
func checkPath(value string) error {
	switch {
	case value == "":
		return errMissingValue
	case value[0] == '"':
		return errors.New("double quotes would be part of the path; use single quotes or none")
	case value[0] == '~':
		return errors.New("~ is not expanded; write $(HOME) or the whole path")
	case strings.ContainsRune(value, '\uFFFD'):
		return errors.New("the path is not valid UTF-8; save the file as UTF-8")
	}
	return nil
}
