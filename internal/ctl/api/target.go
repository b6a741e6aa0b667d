package api

import (
	"errors"
	"net/url"
	"strings"

	"github.com/kancilmq/kancil/internal/config"
)

// The environment names a broker for the links, whose syntax is RabbitMQ's.
const (
	URLVariable     = "KANCIL_URL"
	DataDirVariable = "KANCIL_DATA_DIR"
)

// Flags holds --url and --data-dir; each is nil unless it was given.
type Flags struct {
	URL, DataDir *string
}

// Open returns a client of the broker that the flags name, or else the
// environment, or else of the one in the default data directory.
func Open(flags Flags, getenv func(string) string) (*Client, error) {
	switch {
	case flags.URL != nil && flags.DataDir != nil:
		return nil, errors.New("give either --url or --data-dir")
	case flags.URL != nil:
		return overNetwork(*flags.URL)
	case flags.DataDir != nil && *flags.DataDir == "":
		// An empty value, as from an unset variable, must not select another broker.
		return nil, errors.New("--data-dir is empty; name a folder")
	case flags.DataDir != nil:
		return overSocket(*flags.DataDir), nil
	case getenv(URLVariable) != "":
		return overNetwork(getenv(URLVariable))
	case getenv(DataDirVariable) != "":
		return overSocket(getenv(DataDirVariable)), nil
	}
	if dir := config.Default().DataDir; dir != "" {
		return overSocket(dir), nil
	}
	return nil, errors.New("there is no home directory to look for the broker in; pass --data-dir or --url")
}

func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	// The parser's errors quote the URL, so they are not passed on. An @ in the
	// path means that a bare / cut the password short.
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		strings.ContainsAny(raw, "?#") || strings.Contains(u.Path, "@") {
		return nil, errors.New("the broker's URL is not valid; write http://USER:PASSWORD@HOST:PORT, " +
			"and percent-encode any of / ? # @ % or a space in the user or password")
	}
	return u, nil
}
