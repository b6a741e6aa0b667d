package catalog

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
)

// GenerateName returns a prefix followed by 22 characters that nobody can guess.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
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
