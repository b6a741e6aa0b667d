package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	nodeNameSyntax = regexp.MustCompile(`^[\w.@-]{1,64}$`)
	// Containers have names with underscores or a leading digit. The letter tells
	// a name from a mistyped IP address.
	nodeHostSyntax = regexp.MustCompile(`^[\w.-]*[A-Za-z][\w.-]*$`)
)

// ParseNodeName checks the name of a node.
func ParseNodeName(value string) (string, error) {
	if !nodeNameSyntax.MatchString(value) {
		return "", errors.New("give a name of 1 to 64 letters, digits and - _ . @")
	}
	return value, nil
}

// ParseClusterAddr checks the address on which a node listens for the others.
func ParseClusterAddr(value string) (string, error) {
	_, err := parseHostPort(value)
	return value, err
}

// ParsePeers reads "n1=HOST:PORT,n2=HOST:PORT".
func ParsePeers(value string) ([]Peer, error) {
	var peers []Peer
	for entry := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(value), ","), ",") {
		name, addr, found := strings.Cut(entry, "=")
		if !found {
			return nil, fmt.Errorf("entry %d is not NAME=HOST:PORT; give a list such as n1=10.0.0.1:25672,n2=10.0.0.2:25672", len(peers)+1)
		}
		peers = append(peers, Peer{Name: strings.TrimSpace(name), Addr: strings.TrimSpace(addr)})
	}
	return peers, checkPeers(peers)
}

func checkPeers(peers []Peer) error {
	entryOfName, entryOfAddr := map[string]int{}, map[hostPort]int{}
	for i, peer := range peers {
		entry := i + 1
		if _, err := ParseNodeName(peer.Name); err != nil {
			return fmt.Errorf("entry %d: %w", entry, err)
		}
		addr, err := parseHostPort(peer.Addr)
		switch {
		case err != nil:
			return fmt.Errorf("entry %d: %w", entry, err)
		case !addr.isDialable():
			return fmt.Errorf("entry %d means every interface; give the address at which the other nodes reach it", entry)
		case entryOfName[peer.Name] != 0:
			return fmt.Errorf("entries %d and %d have the same name; give each node its own", entryOfName[peer.Name], entry)
		case entryOfAddr[addr] != 0:
			return fmt.Errorf("entries %d and %d have the same address; give each node its own", entryOfAddr[addr], entry)
		}
		entryOfName[peer.Name], entryOfAddr[addr] = entry, entry
	}
	return nil
}

// A hostPort is equal for all spellings of one address.
type hostPort struct {
	host string // empty for every interface
	port uint16
}

func (a hostPort) isDialable() bool { return a.host != "" }

func parseHostPort(value string) (hostPort, error) {
	errAddr := errors.New("give HOST:PORT with a port from 1 to 65535, such as 10.0.0.1:25672, mq1.internal:25672 or [fd00::1]:25672")
	host, digits, err := net.SplitHostPort(value)
	if err != nil {
		return hostPort{}, errAddr
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return hostPort{}, errAddr
	}
	switch ip, err := netip.ParseAddr(host); {
	case host == "" || ip.Unmap().IsUnspecified():
		return hostPort{port: uint16(port)}, nil
	case err == nil:
		return hostPort{ip.Unmap().String(), uint16(port)}, nil
	case nodeHostSyntax.MatchString(host):
		return hostPort{strings.ToLower(host), uint16(port)}, nil
	}
	return hostPort{}, errAddr
}
