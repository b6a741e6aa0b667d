package api

import (
	"strings"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
)

func TestATicketHoldsOnlyForItsUserPasswordAndTime(t *testing.T) {
	now, ada := time.Unix(1000, 0), catalog.User{Name: "ada", PasswordHash: "hash"}
	value, err := ticket{[]byte("secret"), 1001}.seal(ada)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, value string
		stored      catalog.User
		at          time.Time
		want        bool
	}{
		{"as sealed", value, ada, now, true},
		{"expired", value, ada, now.Add(time.Second), false},
		{"new password", value, catalog.User{Name: "ada", PasswordHash: "other"}, now, false},
		{"another user with that hash", value, catalog.User{Name: "bob", PasswordHash: "hash"}, now, false},
		{"deleted user", value, catalog.User{}, now, false},
		{"cut short", value[:len(value)-4], ada, now, false},
		{"name alone", strings.Split(value, ".")[0], ada, now, false},
		{"empty", "", ada, now, false},
	} {
		name, secret, ok := openTicket(c.value, func(string) catalog.User { return c.stored }, c.at)
		if ok != c.want || ok && (name != "ada" || string(secret) != "secret") {
			t.Errorf("%s: got %q, %q and %v, want it to hold: %v", c.name, name, secret, ok, c.want)
		}
	}
}
