// Package password makes and checks the hashes of users' passwords.
//
// Invariant: no password outlives the call that it was passed to, no error
// repeats a password or a hash, and however many logins fail, hashing takes a
// bounded share of the machine.
package password

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"

	"golang.org/x/crypto/bcrypt"
)

// The values of hashing_algorithm.
const (
	// Bcrypt is bcrypt over base64(HMAC-SHA256("kancil", password)). It needs
	// 4 KiB where argon2id needs a quarter of the smallest memory budget, and
	// holds up better against graphics cards than PBKDF2 does.
	Bcrypt = "kancil_password_hashing_bcrypt"

	// RabbitMQ's schemes are base64(salt + H(salt + password)).
	SHA256 = "rabbit_password_hashing_sha256"
	SHA512 = "rabbit_password_hashing_sha512"
	MD5    = "rabbit_password_hashing_md5"
)

const (
	bcryptCost    = 10 // about 60 ms
	bcryptCostMax = 12 // each step doubles the time for which a login holds up others
	saltBytes     = 4
)

var (
	digests      = map[string]func() hash.Hash{SHA256: sha256.New, SHA512: sha512.New, MD5: md5.New}
	bcryptSyntax = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)
)

// Hash is a user's hashing_algorithm and password_hash. With an empty Encoded,
// as in the zero value, no password is right.
type Hash struct{ Algorithm, Encoded string }

// String leaves out Encoded, so that printing a user gives nothing to crack.
func (h Hash) String() string { return h.Algorithm + ":[redacted]" }

// GoString does the same for %#v.
func (h Hash) GoString() string { return h.String() }

// Parse checks a hash that was made elsewhere. Old exports and many scripts
// name no algorithm; it is then the one of RabbitMQ's that gives this size.
func Parse(algorithm, encoded string) (Hash, error) {
	h := Hash{Algorithm: algorithm, Encoded: encoded}
	if algorithm == "" {
		h.Algorithm = SHA256
		for name, digest := range digests {
			if len(encoded) == base64.StdEncoding.EncodedLen(saltBytes+digest().Size()) {
				h.Algorithm = name
			}
		}
	}
	var err error
	switch {
	case h.Algorithm != Bcrypt && digests[h.Algorithm] == nil:
		err = fmt.Errorf("hashing_algorithm is unknown; give %s, %s, %s or %s", SHA256, SHA512, MD5, Bcrypt)
	case encoded == "":
	case h.Algorithm == Bcrypt:
		if decoded, notBase64 := base64.StdEncoding.DecodeString(encoded); notBase64 == nil {
			h.Encoded = string(decoded)
		}
		err = checkBcrypt(h.Encoded)
	default:
		_, err = h.decodeSalted()
	}
	if err != nil {
		return Hash{}, err
	}
	return h, nil
}

// Base64 returns Encoded in a form that Parse takes, and RabbitMQ too: it refuses
// a whole definitions file for one hash that is not base64.
func (h Hash) Base64() string {
	if h.Algorithm == Bcrypt {
		return base64.StdEncoding.EncodeToString([]byte(h.Encoded))
	}
	return h.Encoded
}

func checkBcrypt(encoded string) error {
	// The library reads the salt only when it hashes, and takes any length.
	if !bcryptSyntax.MatchString(encoded) {
		return errors.New("password_hash is not a bcrypt hash; copy all 60 characters, or correct hashing_algorithm")
	}
	if cost, err := bcrypt.Cost([]byte(encoded)); err != nil || cost > bcryptCostMax {
		return fmt.Errorf("password_hash has a bcrypt cost outside %d to %d; set the password anew", bcrypt.MinCost, bcryptCostMax)
	}
	return nil
}

// decodeSalted returns the salt and digest of one of RabbitMQ's schemes.
func (h Hash) decodeSalted() ([]byte, error) {
	decoded, err := base64.StdEncoding.DecodeString(h.Encoded)
	if err != nil {
		return nil, errors.New("password_hash is not base64; copy it whole, or give the password instead")
	}
	if want := saltBytes + digests[h.Algorithm]().Size(); len(decoded) != want {
		return nil, fmt.Errorf("password_hash holds %d bytes, but %s gives %d; correct one of them", len(decoded), h.Algorithm, want)
	}
	return decoded, nil
}

// Public hashes a password that everybody knows, such as guest's, in RabbitMQ's
// fast scheme: a slow hash would protect nothing, and would delay start-up.
func Public(password []byte) Hash {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return Hash{Algorithm: SHA256, Encoded: base64.StdEncoding.EncodeToString(salted(SHA256, salt, password))}
}

func salted(algorithm string, salt, password []byte) []byte {
	digest := digests[algorithm]()
	digest.Write(salt)
	digest.Write(password)
	return digest.Sum(append([]byte(nil), salt...))
}

// matchesFast reports false for a hash that is not in one of RabbitMQ's schemes.
func (h Hash) matchesFast(password []byte) bool {
	if digests[h.Algorithm] == nil {
		return false
	}
	want, err := h.decodeSalted()
	return err == nil && hmac.Equal(want, salted(h.Algorithm, want[:saltBytes], password))
}

// condense makes every byte of a password count, where bcrypt stops at 72. The
// key keeps leaked tables of plain SHA-256 digests from serving as guesses.
func condense(password []byte) []byte {
	mac := hmac.New(sha256.New, []byte("kancil"))
	mac.Write(password)
	return base64.StdEncoding.AppendEncode(nil, mac.Sum(nil))
}

func matchesSlow(encoded string, password []byte) bool {
	return bcrypt.CompareHashAndPassword([]byte(encoded), condense(password)) == nil
}
