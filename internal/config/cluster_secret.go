package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	secretBytesMin     = 16
	secretFileBytesMax = 4096

	makeSecret = `run "openssl rand -hex 32 > cluster.secret" once and copy that file to every node`
)

// ReadClusterSecret returns the same secret however an editor saved the file.
func ReadClusterSecret(path string) (SecretBytes, error) {
	data, err := readAtMost(path, secretFileBytesMax+1)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // the path may be the secret itself, given by mistake
		}
		return nil, fmt.Errorf("cannot read the file (%w); give the path of a readable file that holds the secret", err)
	}
	if len(data) > secretFileBytesMax {
		return nil, fmt.Errorf("the file has more than %d bytes, so it is hardly a secret; %s", secretFileBytesMax, makeSecret)
	}
	// Without a byte order mark nothing is decoded, so that random bytes survive.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("the file cannot be decoded; save it as UTF-8: %w", err)
	}
	secret := bytes.TrimSpace(lineEnding.ReplaceAll(text, []byte("\n")))
	if err := checkClusterSecret(secret); err != nil {
		return nil, err
	}
	return secret, nil
}

func readAtMost(path string, limitBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limitBytes))
}

func checkClusterSecret(secret []byte) error {
	if len(secret) < secretBytesMin {
		return fmt.Errorf("the secret is shorter than %d bytes; %s", secretBytesMin, makeSecret)
	}
	return nil
}
