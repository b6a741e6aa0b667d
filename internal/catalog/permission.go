package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

// A Right is something that a user may do to a queue or an exchange.
type Right uint8

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// rights has a pattern for each right.
type rights [Read + 1]pattern

// compileRights takes an empty expression to allow nothing.
func compileRights(expressions ...string) (compiled rights, err error) {
	for right, expression := range expressions {
		if expression != "" && err == nil {
			compiled[right], err = compile(expression)
		}
	}
	return compiled, err
}

// A Permission lets a user into a vhost, and says which names they may use there.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

func (p Permission) String() string {
	return fmt.Sprintf("permission of user '%s' in vhost '%s'", p.User, p.VHost)
}

func (p Permission) identity() identity {
	return identity{kind: "permission", vhost: p.VHost, user: p.User}
}

func (p Permission) check() error {
	return cmp.Or(checkName("user", p.User), checkName("vhost", p.VHost))
}

func (p Permission) applyLocked(c *Catalog, present bool) error {
	return c.VHost(p.VHost).amendGrantLocked(p.User, func(g *Grant) (err error) {
		if g.admitted, g.rights = present, (rights{}); present {
			g.rights, err = compileRights(p.Configure, p.Write, p.Read)
		}
		return err
	})
}

// A TopicPermission says which keys a user may publish to a topic exchange, and
// bind with. Without one, all are allowed.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

func (p TopicPermission) String() string {
	return fmt.Sprintf("topic permission of user '%s' on exchange '%s' in vhost '%s'", p.User, p.Exchange, p.VHost)
}

func (p TopicPermission) identity() identity {
	return identity{kind: "topic-permission", vhost: p.VHost, user: p.User, name: p.Exchange}
}

func (p TopicPermission) check() error {
	return cmp.Or(checkName("user", p.User), checkName("vhost", p.VHost))
}

func (p TopicPermission) applyLocked(c *Catalog, present bool) error {
	return c.VHost(p.VHost).amendGrantLocked(p.User, func(g *Grant) (err error) {
		topics := map[string]rights{}
		maps.Copy(topics, g.topics)
		if g.topics = topics; !present {
			delete(topics, p.Exchange)
			return nil
		}
		variables := strings.NewReplacer("{username}", regexp.QuoteMeta(p.User), "{vhost}", regexp.QuoteMeta(p.VHost))
		topics[p.Exchange], err = compileRights("", variables.Replace(p.Write), variables.Replace(p.Read))
		return err
	})
}

// A Grant is all that one user may do in one vhost. It never changes.
type Grant struct {
	admitted bool
	rights   rights
	topics   map[string]rights
}

// Everything is the grant of the broker's owner.
var Everything = &Grant{admitted: true, rights: rights{{all: true}, {all: true}, {all: true}}}

var nothing = &Grant{}

// Grant returns what a user may do now. The vhost's version changes with it.
func (v *VHost) Grant(user string) *Grant {
	g, _ := v.grants.Load(user)
	return cmp.Or(g, nothing)
}

func (v *VHost) amendGrantLocked(user string, amend func(*Grant) error) error {
	g := *v.Grant(user)
	if err := amend(&g); err != nil {
		return err
	}
	if g.admitted || len(g.topics) > 0 {
		v.grants.Store(user, &g)
	} else {
		v.grants.Delete(user)
	}
	v.version.Add(1)
	v.catalog.effects.accessChanged = true
	return nil
}

// Admitted reports whether the user may enter the vhost.
func (g *Grant) Admitted() bool { return g.admitted }

// AllowsAll reports whether a right covers every name, and so is not worth remembering.
func (g *Grant) AllowsAll(right Right) bool { return g.rights[right].all }

// Allows reports whether a right covers a name.
func (g *Grant) Allows(right Right, name string) bool { return g.rights[right].matches(name) }

// LimitsKeys reports whether AllowsKey may refuse anything on an exchange.
func (g *Grant) LimitsKeys(x *Exchange) bool {
	_, limited := g.topics[x.Name]
	return limited && x.routing == "topic"
}

// AllowsKey reports whether a right covers a routing or binding key.
func (g *Grant) AllowsKey(right Right, x *Exchange, key []byte) bool {
	return !g.LimitsKeys(x) || g.topics[x.Name][right].matches(string(key))
}
