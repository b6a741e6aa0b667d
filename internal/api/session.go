package api

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
)

// A session is a cookie, of which the broker keeps no record:
//
//	base64(user) "." base64(AES-GCM(ticket))
//
// The key is derived from the user's salted password hash, so every node has it
// and a new password ends the session. The ticket holds the password, which is
// checked as for any other request. A mere signature would not do: hashes are in
// every export of definitions, and must not be enough to log in.
type ticket struct {
	Password []byte `json:"password"`
	Expires  int64  `json:"expires"` // Unix seconds
}

// sessionHeader asks for the cookie to be used. Another origin's page cannot send
// it, even from the same site. Its value ends the cookie's name, since browsers
// do not keep apart the cookies of two brokers on one host.
const sessionHeader = "X-Kancil-Session"

const (
	// ticketGrain is what a ticket is padded to, to hide the password's length.
	ticketGrain = 192
	// cookieBytesMax is what browsers are sure to keep.
	cookieBytesMax = 4000
)

var (
	sessionLabel = regexp.MustCompile(`^\w{1,32}$`)
	errNoSession = &failure{http.StatusUnauthorized, "no_session", "the session is missing or has ended; log in again"}
)

func ticketCipher(u catalog.User) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(u.PasswordHash), nil, "kancil session of "+u.Name, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (t ticket) seal(u catalog.User) (string, error) {
	aead, err := ticketCipher(u)
	if err != nil {
		return "", err
	}
	plain, _ := json.Marshal(t) // bytes and a number always encode
	plain = append(plain, strings.Repeat(" ", ticketGrain-len(plain)%ticketGrain)...)
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(u.Name)) + "." + encode(aead.Seal(nil, nil, plain, nil)), nil
}

// openTicket returns the user's name and password from a cookie's value, if it still holds.
func openTicket(value string, find func(name string) catalog.User, now time.Time) (name string, secret []byte, ok bool) {
	head, tail, _ := strings.Cut(value, ".")
	claimed, badName := base64.RawURLEncoding.DecodeString(head)
	sealed, badTicket := base64.RawURLEncoding.DecodeString(tail)
	u := find(string(claimed))
	aead, err := ticketCipher(u)
	if badName != nil || badTicket != nil || err != nil || u.PasswordHash == "" {
		return "", nil, false
	}
	var t ticket
	if plain, err := aead.Open(nil, nil, sealed, nil); err != nil || json.Unmarshal(plain, &t) != nil || now.Unix() >= t.Expires {
		return "", nil, false
	}
	return u.Name, t.Password, true
}

func (c *call) storedUser(name string) catalog.User {
	u, _ := catalog.Get(c.catalog, catalog.User{Name: name})
	return u
}

// sessionCookie has no path, so a browser scopes it to the API wherever a proxy puts that.
func (c *call) sessionCookie() (*http.Cookie, error) {
	r := c.request
	label := r.Header.Get(sessionHeader)
	if !sessionLabel.MatchString(label) {
		return nil, badRequest("a session needs the header %s, with 1 to 32 letters or digits", sessionHeader)
	}
	return &http.Cookie{
		Name: "kancil_session_" + label, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}, nil
}

func (c *call) resumeSession() (broker.User, error) {
	like, err := c.sessionCookie()
	if err != nil {
		return broker.User{}, err
	}
	for _, cookie := range c.request.CookiesNamed(like.Name) {
		if name, secret, ok := openTicket(cookie.Value, c.storedUser, time.Now()); ok {
			return c.checkLogin(name, secret, isLocal(c.request))
		}
	}
	return broker.User{}, errNoSession
}

type credentials struct {
	Username string `json:"username" required:"true"`
	Password string `json:"password" required:"true"`
}

// bytesMax is small, since anyone may send this body.
func (credentials) bytesMax(*call) (int64, error) { return 2 * cookieBytesMax, nil }

func (c *call) startSession(given credentials) (who identity, err error) {
	cookie, err := c.sessionCookie()
	if err != nil {
		return who, err
	}
	if c.user, err = c.checkLogin(given.Username, []byte(given.Password), isLocal(c.request)); err != nil {
		return who, err
	}
	c.tags = c.broker.Tags(c.user)
	if err := c.require(managers); err != nil {
		return who, err
	}
	t := ticket{[]byte(given.Password), time.Now().Add(c.options.SessionTimeout).Unix()}
	if cookie.Value, err = t.seal(c.storedUser(given.Username)); err != nil {
		return who, err
	}
	if len(cookie.Value) > cookieBytesMax {
		return who, badRequest("this name and password are too long for a cookie")
	}
	http.SetCookie(c.response, cookie)
	return c.whoami()
}

func (c *call) endSession() error {
	cookie, err := c.sessionCookie()
	if err == nil {
		cookie.MaxAge = -1
		http.SetCookie(c.response, cookie)
	}
	return err
}
