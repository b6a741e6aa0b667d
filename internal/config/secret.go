package config

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const redacted = "[redacted]"

// A Secret is hidden from fmt, slog and JSON. Convert it to a string to use it.
type Secret string

// Format implements fmt.Formatter, which covers every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// SecretBytes are hidden as a Secret is. They are assignable to and from []byte.
type SecretBytes []byte

// Format implements fmt.Formatter.
func (SecretBytes) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText implements encoding.TextMarshaler.
func (SecretBytes) MarshalText() ([]byte, error) { return []byte(redacted), nil }

func parseSecret(value string) (Secret, error) {
	switch {
	case value == "":
		return "", errMissingValue
	case strings.HasPrefix(value, "encrypted:"): // or the ciphertext would become the password
		return "", errors.New("values from rabbitmqctl encrypt_conf_value cannot be read; write $(NAME) and pass the secret in that environment variable")
	case strings.ContainsRune(value, utf8.RuneError):
		return "", errors.New("the value is not valid UTF-8; save the file as UTF-8")
	}
	return Secret(value), nil
}
