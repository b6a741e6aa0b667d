// Package expect has the checks that tests through an AMQP client share. None
// asserts that something happens soon, which a busy machine would fail.
package expect

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// Short is a time that a test can afford to wait for.
const Short = 200 * time.Millisecond

// Must fails on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails unless two values are equal.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// EqualSlices fails unless two slices are equal.
func EqualSlices[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// NotBefore fails unless wait has passed since a moment taken before its cause.
func NotBefore(t testing.TB, what string, since time.Time, wait time.Duration) {
	t.Helper()
	const clockGrain = time.Millisecond
	if passed := time.Since(since); passed < wait-clockGrain {
		t.Fatalf("%s came after %v, want at least %v", what, passed, wait)
	}
}

// Receive waits for the next value.
func Receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	var value T
	var ok bool
	select {
	case value, ok = <-from:
		if !ok {
			t.Fatalf("the client library closed the stream of %T", value)
		}
	case <-time.After(harness.Patience):
		t.Fatalf("no %T arrived within %v", value, harness.Patience)
	}
	return value
}

// Bodies checks the next deliveries and returns the last of them.
func Bodies(t testing.TB, from <-chan amqp.Delivery, want ...string) (last amqp.Delivery) {
	t.Helper()
	for _, body := range want {
		last = Receive(t, from)
		Equal(t, "delivered body", string(last.Body), body)
	}
	return last
}

// Silence watches a consumer for a short while.
func Silence(t testing.TB, from <-chan amqp.Delivery) {
	t.Helper()
	select {
	case d := <-from:
		t.Fatalf("got %q, want no delivery", d.Body)
	case <-time.After(Short):
	}
}

// Refusal checks the code of an error from the broker, and a part of its text.
func Refusal(t testing.TB, err error, code int, part string) {
	t.Helper()
	refusal, ok := errors.AsType[*amqp.Error](err)
	if !ok || refusal.Code != code || !strings.Contains(refusal.Reason, part) {
		t.Errorf("got %v, want a %d that mentions %q", err, code, part)
	}
}
