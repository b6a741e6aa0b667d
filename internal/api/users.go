package api

import (
	"cmp"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
)

type user struct {
	Name      string        `json:"name"`
	Hash      string        `json:"password_hash" doc:"Empty if the user cannot log in with a password."`
	Algorithm string        `json:"hashing_algorithm"`
	Tags      amqpjson.Tags `json:"tags"`
	Limits    limitValues   `json:"limits"`
}

func (c *call) userItem(u catalog.User) user {
	item := user{u.Name, u.PasswordHash, cmp.Or(u.HashingAlgorithm, password.SHA256), u.Tags, limitValues{}}
	for _, name := range []string{catalog.MaxConnections, catalog.MaxChannels} {
		if l, found := catalog.Get(c.catalog, catalog.Limit{User: u.Name, Name: name}); found {
			item.Limits[name] = l.Value
		}
	}
	return item
}

func (c *call) listUsers() (listing[catalog.User, user], error) {
	return listing[catalog.User, user]{
		rows: catalog.All[catalog.User](c.catalog), name: func(u catalog.User) string { return u.Name }, item: c.userItem,
	}, nil
}

func (c *call) listUsersWithoutPermissions() (listing[catalog.User, user], error) {
	permitted := map[string]bool{}
	for _, p := range catalog.All[catalog.Permission](c.catalog) {
		permitted[p.User] = true
	}
	l, err := c.listUsers()
	l.rows = keep(l.rows, func(u catalog.User) bool { return !permitted[u.Name] })
	return l, err
}

func (c *call) showUser() (user, error) {
	u, err := document(c, catalog.User{Name: c.path["user"]})
	return c.userItem(u), err
}

type userSettings struct {
	Password  *string       `json:"password,omitempty" doc:"With neither this nor password_hash, the user cannot log in with a password."`
	Hash      *string       `json:"password_hash,omitempty"`
	Algorithm string        `json:"hashing_algorithm" doc:"That of password_hash. Unless given, the one of RabbitMQ's that has its size."`
	Tags      amqpjson.Tags `json:"tags" required:"true" doc:"An array, or one string with commas."`
}

func (c *call) putUser(s userSettings) (created bool, err error) {
	var hash password.Hash
	switch {
	case s.Password != nil && s.Hash != nil:
		return false, badRequest("give password or password_hash, not both")
	case s.Password != nil:
		if hash, err = c.broker.HashPassword(c.request.Context(), []byte(*s.Password)); err != nil {
			return false, err
		}
	case s.Hash != nil:
		if hash, err = password.Parse(s.Algorithm, *s.Hash); err != nil {
			return false, badRequest("%v", err)
		}
	}
	return c.catalog.Put(catalog.User{Name: c.path["user"], PasswordHash: hash.Encoded, HashingAlgorithm: hash.Algorithm, Tags: s.Tags})
}

func (c *call) deleteUser() error { return c.remove(catalog.User{Name: c.path["user"]}) }

type userNames struct {
	Users []string `json:"users" required:"true"`
}

func (c *call) deleteUsers(names userNames) error {
	return c.removeAll(each(names.Users, func(name string) catalog.Document { return catalog.User{Name: name} }))
}

type identity struct {
	Name     string        `json:"name" doc:"Empty for the owner of the control socket."`
	Tags     amqpjson.Tags `json:"tags"`
	Internal bool          `json:"is_internal_user"`
}

func (c *call) whoami() (identity, error) { return identity{c.user.Name(), c.tags, true}, nil }
