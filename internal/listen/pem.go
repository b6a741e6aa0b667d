package listen

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kancilmq/kancil/internal/config"
)

var errKeyPassword = errors.New("the key cannot be decrypted; correct password, or re-encrypt the key with openssl pkcs8 -topk8 -v2 aes256")

// parsePEM refuses a damaged block, which encoding/pem skips: a file that is
// half written must not pass for a shorter chain.
func parsePEM(data []byte) ([]*pem.Block, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("it is not text; convert it to PEM: %w", err)
	}
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil) // joined files have more than one
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(blocks) != bytes.Count(text, []byte("-----BEGIN")) {
		return nil, errors.New("a PEM block is cut short or damaged; write the file again")
	}
	return blocks, nil
}

// parseCertificates returns at least one, or an error.
func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	blocks, err := parsePEM(data)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is not valid; replace or remove it: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("it has no CERTIFICATE block; give a PEM file, converting DER or PKCS #12 with openssl")
	}
	return certs, nil
}

func parseKey(data []byte, password config.Secret) (crypto.Signer, error) {
	blocks, err := parsePEM(data)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		key, err := decodeKey(block, []byte(password))
		if err != nil {
			return nil, err
		}
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
		return nil, errors.New("this kind of key cannot sign; use RSA, ECDSA or Ed25519")
	}
	return nil, errors.New("it has no PRIVATE KEY block; set keyfile to the key, in PEM")
}

func decodeKey(block *pem.Block, password []byte) (crypto.PrivateKey, error) {
	traditional := block.Headers["DEK-Info"] != ""
	switch {
	case !traditional && block.Type != "ENCRYPTED PRIVATE KEY":
		return decodePlainKey(block.Type, block.Bytes)
	case len(password) == 0:
		return nil, errors.New("the key is encrypted; set password")
	case !traditional:
		return decryptPKCS8(block.Bytes, password)
	}
	der, err := x509.DecryptPEMBlock(block, password) //nolint:staticcheck // weak, but existing keys have this form, and no client can submit one
	if err != nil {
		return nil, errKeyPassword
	}
	key, err := decodePlainKey(block.Type, der)
	if err != nil {
		return nil, errKeyPassword // the padding of a wrong password can look right
	}
	return key, nil
}

func decodePlainKey(blockType string, der []byte) (key crypto.PrivateKey, err error) {
	switch blockType {
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, fmt.Errorf("the key is not valid RSA, ECDSA or Ed25519; replace it: %w", err)
	}
	return key, nil
}

func decryptPKCS8(der, password []byte) (key crypto.PrivateKey, err error) {
	// The library hands the file's lengths to crypto/cipher, which panics at bad ones.
	defer func() {
		if recover() != nil {
			key, err = nil, errKeyPassword
		}
	}()
	if key, err = pkcs8.ParsePKCS8PrivateKey(der, password); err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

func belongTogether(key crypto.Signer, cert *x509.Certificate) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}
