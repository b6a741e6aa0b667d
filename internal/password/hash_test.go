package password

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// exported holds hashes from an export of RabbitMQ 4.2.5, by password.
var exported = map[string]Hash{
	"admin-test-pw":  {SHA256, "uy29tkn2jrjCWb6BFTrT7DBd7h2tMs2ar2PHyuT6YYVApCgV"},
	"sensor-test-pw": {SHA512, "kI3GCpj0GT1HdAbP8MW/ODudsIKwC/Qo3yWYkSCdDQSBJIadJ4jQNqFwjztrOW1FciZ6VnaKtFtqvZqQOuQQrHMX56o="},
	"legacy-test-pw": {MD5, "kI3GCrJsWlbKC7+nifyjgC6Bt5Q="},
}

func TestFastHashesVerify(t *testing.T) {
	hashes := map[string]Hash{"guest": Public([]byte("guest"))}
	for password, h := range exported {
		hashes[password] = h
	}
	for password, h := range hashes {
		if parsed, err := Parse(h.Algorithm, h.Encoded); err != nil || parsed != h {
			t.Errorf("%s: parsed as %v, %v", password, parsed, err)
		}
		if err := NewVerifier().Verify(t.Context(), "u", h, []byte(password)); err != nil {
			t.Errorf("%s: %v", password, err)
		}
		if err := NewVerifier().Verify(t.Context(), "u", h, []byte(password+"x")); !errors.Is(err, ErrWrong) {
			t.Errorf("%s with a letter more: %v", password, err)
		}
	}
}

func TestEveryByteOfALongPasswordCounts(t *testing.T) {
	password := bytes.Repeat([]byte("long\x00"), 40)
	h, err := NewVerifier().New(t.Context(), password)
	if err != nil {
		t.Fatal(err)
	}
	if h, err = Parse(h.Algorithm, h.Encoded); err != nil {
		t.Fatal(err)
	}
	if err := NewVerifier().Verify(t.Context(), "u", h, password); err != nil {
		t.Error(err)
	}
	password[len(password)-1] = '!'
	if err := NewVerifier().Verify(t.Context(), "u", h, password); !errors.Is(err, ErrWrong) {
		t.Errorf("with the last byte changed: %v", err)
	}
}

func TestEmptyHashOrPasswordNeverLogsIn(t *testing.T) {
	empty, err := NewVerifier().New(t.Context(), nil)
	if err != nil || empty.Encoded != "" {
		t.Fatalf("got %v, %v", empty, err)
	}
	for _, h := range []Hash{empty, {Algorithm: Bcrypt}, Public(nil)} {
		for _, password := range []string{"", "x"} {
			if err := NewVerifier().Verify(t.Context(), "u", h, []byte(password)); !errors.Is(err, ErrWrong) {
				t.Errorf("%v with %q: %v", h, password, err)
			}
		}
	}
}

// A decoy that the library refused early would make unknown users fast.
func TestDecoyIsHashedInFull(t *testing.T) {
	if err := bcrypt.CompareHashAndPassword([]byte(decoy), []byte("x")); !errors.Is(err, bcrypt.ErrMismatchedHashAndPassword) {
		t.Error(err)
	}
}

func TestParseNamesTheCauseButNotTheHash(t *testing.T) {
	tail := strings.Repeat("s3cret", 9)[:53]
	for h, want := range map[Hash]string{
		{"sha1", ""}:               "hashing_algorithm is unknown",
		{SHA256, "s3cret!"}:        "not base64",
		{SHA512, "s3cretAA"}:       "holds 6 bytes, but rabbit_password_hashing_sha512 gives 68",
		{Bcrypt, "$2a$10$s3cret"}:  "not a bcrypt hash",
		{Bcrypt, "$2a$13$" + tail}: "cost outside 4 to 12",
		{Bcrypt, "$2a$99$" + tail}: "cost outside 4 to 12",
	} {
		if _, err := Parse(h.Algorithm, h.Encoded); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", h.Encoded, err, want)
		}
		if text := fmt.Sprintf("%v %+v %#v", h, h, h); strings.Contains(text, "s3cret") {
			t.Errorf("printed as %s", text)
		}
	}
}

func TestParseInfersAMissingAlgorithm(t *testing.T) {
	for _, want := range []Hash{exported["admin-test-pw"], exported["sensor-test-pw"], exported["legacy-test-pw"], {Algorithm: SHA256}} {
		if got, err := Parse("", want.Encoded); err != nil || got != want {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Bcrypt, decoy)
	for _, h := range exported {
		f.Add(h.Algorithm, h.Encoded)
	}
	f.Fuzz(func(t *testing.T, algorithm, encoded string) {
		if (Hash{algorithm, encoded}).matchesFast([]byte("in no seed")) {
			t.Fatal("an arbitrary hash matches")
		}
		h, err := Parse(algorithm, encoded)
		if err == nil && h.Algorithm == Bcrypt && encoded != "" {
			if cost, err := bcrypt.Cost([]byte(encoded)); err != nil || cost > bcryptCostMax {
				t.Fatalf("accepted with cost %d, %v", cost, err)
			}
		}
	})
}
