package config

import (
	"errors"
	"fmt"
	"slices"
)

const (
	defaultShards = 6
	shardsMax     = 64
)

// An error that spans settings names both spellings, since each may have come
// from the file or from a flag.
const (
	settingNodeName = "cluster.node_name (--node-name)"
	settingAddr     = "cluster.addr (--cluster-addr)"
	settingPeers    = "cluster.peers (--cluster-peers)"
	settingSecret   = "cluster.secret_file (--cluster-secret-file)"
)

// Cluster is a node's place among others. A single node has at most a NodeName.
type Cluster struct {
	// NodeName is 1 to 64 letters, digits and "-_.@". A single node may have none.
	NodeName string
	// Addr is the HOST:PORT to listen on for other nodes. Without Peers it is
	// also the address that they dial.
	Addr string
	// Peers are all nodes, this one included. With none, the node waits to be
	// told which cluster to join.
	Peers []Peer
	// Secret is the same on all nodes, and at least 16 bytes long.
	Secret SecretBytes
	// TLS takes the place of Secret if it has a CertFile. Only its files,
	// KeyPassword and Depth count.
	TLS TLS
	// Shards is the number of replicated shards, from 1 to 64. It counts only
	// when a cluster is first formed.
	Shards int
}

// A Peer is a node, and the HOST:PORT at which the others dial it.
type Peer struct{ Name, Addr string }

// Enabled reports whether the node is part of a cluster.
func (c *Cluster) Enabled() bool { return c.Addr != "" }

// Validate checks the settings together. Load does not, because flags may
// supply what a file lacks.
func (c *Cluster) Validate() error {
	if !c.Enabled() {
		return errors.Join(c.validateName(), c.validateSingle())
	}
	if err := c.validateName(); err != nil {
		return errors.Join(err, c.validateTrust())
	}
	return errors.Join(c.validateAddrs(), c.validateTrust(), checkField("cluster.shards", c.Shards, 1, shardsMax))
}

func (c *Cluster) validateName() error {
	switch {
	case c.NodeName != "":
		_, err := ParseNodeName(c.NodeName)
		return inField(settingNodeName, err)
	case c.Enabled():
		return errors.New("a node of a cluster needs a name; set " + settingNodeName)
	}
	return nil
}

// validateSingle keeps a node that was meant for a cluster from serving alone.
func (c *Cluster) validateSingle() error {
	var stray string
	switch {
	case len(c.Peers) > 0:
		stray = settingPeers
	case len(c.Secret) > 0:
		stray = settingSecret
	case c.hasTLS():
		stray = prefixClusterTLS
	case c.Shards != 0 && c.Shards != defaultShards:
		stray = "cluster.shards"
	default:
		return nil
	}
	return fmt.Errorf("%s is for a cluster; set %s too, or remove it to run a single node", stray, settingAddr)
}

func (c *Cluster) validateAddrs() error {
	addr, err := parseHostPort(c.Addr)
	switch {
	case err != nil:
		return inField(settingAddr, err)
	case len(c.Peers) == 0 && !addr.isDialable():
		return errors.New("other nodes cannot dial " + settingAddr + ", which means every interface; " +
			"give this machine's address, or list the nodes in " + settingPeers)
	case len(c.Peers) == 0:
		return nil
	}
	if err := checkPeers(c.Peers); err != nil {
		return inField(settingPeers, err)
	}
	if !slices.ContainsFunc(c.Peers, func(p Peer) bool { return p.Name == c.NodeName }) {
		return errors.New(settingPeers + " does not list this node; add it, or correct " + settingNodeName)
	}
	return nil
}

func (c *Cluster) hasTLS() bool {
	return c.TLS.CertFile != "" || c.TLS.KeyFile != "" || c.TLS.CACertFile != "" || c.TLS.KeyPassword != ""
}

func (c *Cluster) validateTrust() error {
	switch hasSecret := len(c.Secret) > 0; {
	case hasSecret && c.hasTLS():
		return errors.New("nodes use either " + settingSecret + " or the certificates of cluster.ssl; remove one of them")
	case hasSecret:
		return inField(settingSecret, checkClusterSecret(c.Secret))
	case !c.hasTLS():
		return errors.New("the nodes of a cluster need a shared secret or certificates; set " + settingSecret +
			" or cluster.ssl.certfile. To get a secret, " + makeSecret)
	case c.TLS.CertFile == "":
		return errors.New("cluster.ssl has no certificate; set cluster.ssl.certfile and cluster.ssl.keyfile")
	case c.TLS.CACertFile == "":
		return errors.New("there is nothing to verify other nodes against; set cluster.ssl.cacertfile")
	}
	return nil
}
