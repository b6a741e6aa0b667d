package cluster

import (
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/vfs"
)

const (
	identityFile = "NODE"
	format       = 1
)

// An identity is what the file NODE says, as JSON, of a data directory.
type identity struct {
	Format int
	Name   string
	Token  string // tells it from an earlier one of that name, whose votes it does not have

	// The rest is empty until it is a member's.
	Cluster string
	ID      NodeID
	Shards  int
	// Founders is set until the catalog of the cluster that it has founded has a roster.
	Founders int
	// Members are where the others were last known to be, without which there could
	// be no election to bring the catalog up to date.
	Members []contact
}

type contact struct {
	ID   NodeID
	Name string
	Addr string
}

func readIdentity(disk vfs.FS, dir string) (id identity, err error) {
	data, err := vfs.ReadFile(disk, filepath.Join(dir, identityFile))
	if err != nil {
		return id, err
	}
	if err := json.Unmarshal(data, &id); err != nil {
		return id, fmt.Errorf("its file %s is damaged: %w", identityFile, err)
	}
	if id.Format != format {
		return id, fmt.Errorf("its file %s has format %d, and this release reads %d; run the release that wrote it, or a later one", identityFile, id.Format, format)
	}
	return id, nil
}

// Claims reports whether a data directory is that of a member of a cluster.
func Claims(disk vfs.FS, dir string) (bool, error) {
	id, err := readIdentity(disk, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return id.Cluster != "", err
}

func (n *Node) loadIdentity() (identity, error) {
	o := &n.options
	switch id, err := readIdentity(o.FS, o.Dir); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return id, err
	case id.Name == o.Name:
		return id, nil
	case id.Cluster != "":
		return id, fmt.Errorf("it is that of node %q, not of %q; a node keeps its name", id.Name, o.Name)
	}
	id := identity{Format: format, Name: o.Name, Token: cryptorand.Text()}
	return id, n.saveIdentity(id)
}

func (n *Node) saveIdentity(id identity) error {
	data, _ := json.MarshalIndent(id, "", "  ") // plain fields always encode
	return vfs.WriteFileAtomic(n.options.FS, filepath.Join(n.options.Dir, identityFile), append(data, '\n'))
}

// ClusterID returns what tells the cluster from any other, once the node is a member.
func (n *Node) ClusterID() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.identity.Cluster
}

// hasData reports whether a node that is not yet a member has been a broker on its own.
func (n *Node) hasData() bool {
	names, err := n.options.FS.List(filepath.Join(n.options.Dir, groupName(catalogGroup)))
	return len(names) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// addrOf returns where to dial a node, for which the configuration has the last word.
func (n *Node) addrOf(name, known string) string {
	if i := slices.IndexFunc(n.options.Peers, func(p Peer) bool { return p.Name == name }); i >= 0 {
		return n.options.Peers[i].Addr
	}
	return known
}

func (n *Node) addr() string { return n.addrOf(n.options.Name, n.options.Listen) }

func contactsOf(r *catalog.Roster) (all []contact) {
	for _, m := range r.Members {
		all = append(all, contact{m.ID, m.Name, m.Addr})
	}
	return all
}

func forgotten(r *catalog.Roster, id NodeID) bool { return id <= r.LastNode && r.Member(id) == nil }

var errForgotten = errors.New("the cluster has forgotten this node; empty its data directory to let it join as a new one")

// followRoster keeps the peers, and the file that lists them, as the roster has them.
func (n *Node) followRoster() {
	var last *catalog.Roster
	for n.ctx.Err() == nil {
		_, next := n.catalog.Applied()
		if r := n.catalog.Roster(); r != last && len(r.Members) > 0 {
			if last = r; n.adopt(r) != nil {
				return
			}
		}
		select {
		case <-next:
		case <-n.ctx.Done():
		}
	}
}

func (n *Node) adopt(r *catalog.Roster) (err error) {
	n.mu.Lock()
	id := n.identity
	members := contactsOf(r)
	for _, m := range id.Members { // a catalog that has just been opened may be behind the file
		if m.ID > r.LastNode {
			members = append(members, m)
		}
	}
	for _, m := range members {
		if n.peers[m.ID] == nil {
			n.meetLocked(m.ID, m.Name, m.Addr)
		}
	}
	for _, p := range n.peers {
		if forgotten(r, p.id) {
			p.end()
			delete(n.peers, p.id)
		}
	}
	n.identity.Members, n.identity.Founders = members, 0
	changed := n.identity
	n.refreshServiceLocked()
	n.changeLocked()
	n.mu.Unlock()
	n.wakeGroups()
	if forgotten(r, id.ID) {
		err = errForgotten
	} else if id.Founders != 0 || !slices.Equal(members, id.Members) {
		err = n.saveIdentity(changed)
	}
	if err != nil {
		n.fail(err)
	}
	return err
}

func (n *Node) wakeGroups() {
	for _, g := range n.groups {
		ring(g.bell)
	}
}
