package catalog

import (
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/kancilmq/kancil/internal/wire"
)

// GenerateName returns a prefix followed by 22 characters that nobody can guess.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// GeneratedPrefix starts the names that the broker gives to queues.
const GeneratedPrefix = "amq.gen-"

func isGenerated(name string) bool { return strings.HasPrefix(name, GeneratedPrefix) }

// checkLength is for what may come from elsewhere than a short string.
func checkLength(what, name string) error {
	if len(name) > wire.ShortStringMax {
		return invalid("%s is longer than 255 bytes", what)
	}
	return nil
}

var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// CleanName strips CR and LF from the name of an exchange or a queue, as
// RabbitMQ does.
func CleanName(name string) string {
	if !strings.ContainsAny(name, "\r\n") {
		return name
	}
	return lineBreaks.Replace(name)
}
