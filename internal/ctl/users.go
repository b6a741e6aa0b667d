package ctl

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var preHashed = option{"pre-hashed-password", "", "", "the password is a salted hash in RabbitMQ's form, in base64"}

var userCommands = []command{
	{
		name: "add_user", params: "<name> [<password>]", options: []option{preHashed},
		summary: "Create a user; without a password, read one from standard input",
		banner:  `Adding user "{0}" ...`, run: addUser,
	},
	{
		name: "delete_user", params: "<user>", summary: "Delete a user",
		banner: `Deleting user "{0}" ...`,
		run:    func(c *call) error { return c.ensureGone("users", c.args[0]) },
	},
	{
		name: "change_password", params: "<user> [<password>]", options: []option{preHashed},
		summary: "Change a user's password",
		banner:  `Changing password for user "{0}" ...`, run: changePassword,
	},
	{
		name: "clear_password", params: "<user>", summary: "Stop a user from logging in with a password",
		banner: `Clearing password for user "{0}" ...`,
		run: func(c *call) error {
			return c.updateUser(exitUnavailable, func(u *user) { u.credential = credential{Hash: new("")} })
		},
	},
	{
		name: "authenticate_user", params: "<user> [<password>]", summary: "Check a user's password",
		banner: `Authenticating user "{0}" ...`, run: authenticateUser,
	},
	{name: "set_user_tags", params: "<user> [<tag>...]", summary: "Replace a user's tags", run: setUserTags},
	{
		name: "list_users", summary: "List users and their tags", banner: "Listing users ...",
		run: func(c *call) error {
			return c.list([]column{{"user", "name", format.Plain}, {"tags", "tags", format.Plain}}, "users")
		},
	},
}

type user struct {
	credential
	Tags []string `json:"tags"`
}

// credential is a password, or else a hash of one.
type credential struct {
	Password  *string `json:"password,omitempty"`
	Hash      *string `json:"password_hash,omitempty"`
	Algorithm string  `json:"hashing_algorithm,omitempty"`
}

const saltBytes = 4

// algorithms names RabbitMQ's hashes by their length, which alone tells them apart.
var algorithms = map[int]string{
	saltBytes + md5.Size:    "rabbit_password_hashing_md5",
	saltBytes + sha256.Size: "rabbit_password_hashing_sha256",
	saltBytes + sha512.Size: "rabbit_password_hashing_sha512",
}

func (c *call) credential() (credential, error) {
	secret, err := c.password()
	switch {
	case err != nil:
		return credential{}, err
	case secret == "":
		return credential{Hash: new("")}, nil
	case !c.has(preHashed.long):
		return credential{Password: &secret}, nil
	}
	hash, err := base64.StdEncoding.DecodeString(secret)
	if err != nil {
		return credential{}, badArgument("Could not Base64 decode provided password hash value")
	}
	if algorithms[len(hash)] == "" {
		return credential{}, badArgument("the hash is not a 4-byte salt followed by a SHA-256, SHA-512 or MD5 digest")
	}
	return credential{Hash: &secret, Algorithm: algorithms[len(hash)]}, nil
}

func addUser(c *call) error {
	secret, err := c.credential()
	if err != nil {
		return err
	}
	path := api.Path{"users", c.args[0]}
	if err := c.client.Call(c.ctx, http.MethodGet, path); err == nil { // PUT would replace the user
		if c.json() {
			return fail(exitUnavailable, "User {0} already exists", c.args[0])
		}
		return fail(exitSoftware, "Error:\nUser \"{0}\" already exists", c.args[0])
	} else if !api.NotFound(err) {
		return err
	}
	if err := api.Put(c.ctx, c.client, path, user{secret, []string{}}); err != nil {
		return err
	}
	const done = "Done. The user can reach no virtual host yet; see '{tool} help set_permissions'."
	c.announce(done)
	if c.json() {
		c.succeed(fields{"status": format.JSON("ok"), "message": format.JSON(c.expand(done))})
	}
	return nil
}

func changePassword(c *call) error {
	secret, err := c.credential()
	if err != nil {
		return err
	}
	return c.updateUser(exitNoUser, func(u *user) { u.credential = secret })
}

func setUserTags(c *call) error {
	c.announce(`Setting tags for user "{0}" to [{1}] ...`, c.args[0], strings.Join(c.args[1:], ", "))
	return c.updateUser(exitNoUser, func(u *user) { u.Tags = splitList(strings.Join(c.args[1:], ",")) })
}

// updateUser reads the user first, because PUT creates one that is missing, and
// clears a password that is left out.
func (c *call) updateUser(ifMissing exitCode, change func(*user)) error {
	path := api.Path{"users", c.args[0]}
	u, err := api.Get[user](c.ctx, c.client, path)
	if api.NotFound(err) {
		return noSuchUser(ifMissing, c.args[0])
	} else if err != nil {
		return err
	}
	u.Tags = append([]string{}, u.Tags...) // never null
	change(&u)
	return api.Put(c.ctx, c.client, path, u)
}

// splitList splits at commas. The result is not nil, so that it is sent as [].
func splitList(text string) []string {
	items := []string{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// untagged is the API's refusal of a user whose password was right.
const untagged = "Not management user"

func authenticateUser(c *call) error {
	password, err := c.password()
	if err != nil {
		return err
	}
	if strings.Contains(c.args[0], ":") { // the broker would take the rest for the password
		return badArgument("HTTP cannot carry the login of a user whose name has a colon")
	}
	err = c.client.As(c.args[0], password).Call(c.ctx, http.MethodGet, api.Path{"whoami"})
	if refusal, ok := errors.AsType[*api.Refusal](err); ok && refusal.Status == http.StatusUnauthorized {
		if refusal.Reason != untagged {
			return fail(exitData, "Error:\nError: failed to authenticate user \"{0}\"\nuser '{0}' - invalid credentials", c.args[0])
		}
	} else if err != nil {
		return err
	}
	c.say("Success")
	return nil
}
