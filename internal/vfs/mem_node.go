package vfs

import (
	"maps"
	"slices"
)

// A node is a file or a directory of a Mem. It has the state that a process
// sees, the state on the disk, and the unsynced changes between the two.
type node struct {
	path   string // the name last given
	locked bool

	data        []byte
	durableData []byte
	dataChanges []dataChange

	entries        map[string]*node // nil for a file
	durableEntries map[string]*node
	nameChanges    []nameChange
}

// A dataChange is a run of sectors as one write left them or, if sectors is nil,
// a truncation at offset.
type dataChange struct {
	offset  int
	sectors []byte // never modified
}

// A nameChange gives a node its only name or, if that is empty, removes it.
type nameChange struct {
	node *node
	name string
}

func newDir() *node {
	return &node{entries: map[string]*node{}, durableEntries: map[string]*node{}}
}

func (n *node) isDir() bool { return n.entries != nil }

func always() bool { return true }

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

func overwrite(data []byte, offset int, p []byte) []byte {
	data = resize(data, max(len(data), offset+len(p)))
	copy(data[offset:], p)
	return data
}

func (n *node) write(p []byte, offset int) {
	if len(p) == 0 {
		return
	}
	n.data = overwrite(n.data, offset, p)
	start := offset / SectorBytes * SectorBytes
	end := min(len(n.data), (offset+len(p)+SectorBytes-1)/SectorBytes*SectorBytes)
	n.dataChanges = append(n.dataChanges, dataChange{start, slices.Clone(n.data[start:end])})
}

func (n *node) truncate(size int) {
	n.data = resize(n.data, size)
	n.dataChanges = append(n.dataChanges, dataChange{offset: size})
}

// land applies to disk those of the file's unsynced changes that keep picks.
func (n *node) land(disk []byte, keep func() bool) []byte {
	for _, change := range n.dataChanges {
		if change.sectors == nil {
			if keep() {
				disk = resize(disk, change.offset)
			}
			continue
		}
		offset := change.offset
		for sector := range slices.Chunk(change.sectors, SectorBytes) {
			if keep() {
				disk = overwrite(disk, offset, sector)
			}
			offset += len(sector)
		}
		if offset > len(disk) && keep() { // the size may land without the data
			disk = resize(disk, offset)
		}
	}
	return disk
}

func (n *node) syncData(keep func() bool) {
	n.durableData = n.land(n.durableData, keep)
	n.dataChanges = nil
}

// link names a child of the directory or, given no name, removes it.
func (n *node) link(child *node, name string) {
	change := nameChange{child, name}
	change.apply(n.entries)
	n.nameChanges = append(n.nameChanges, change)
}

func (c nameChange) apply(entries map[string]*node) {
	maps.DeleteFunc(entries, func(_ string, n *node) bool { return n == c.node })
	if c.name != "" {
		entries[c.name] = c.node
	}
}

func (n *node) syncNames() {
	n.durableEntries = maps.Clone(n.entries)
	n.nameChanges = nil
}

// afterPowerCut returns a copy of the tree with the unsynced changes that keep picks.
func (n *node) afterPowerCut(keep func() bool) *node {
	if !n.isDir() {
		data := n.land(slices.Clone(n.durableData), keep)
		return &node{data: data, durableData: slices.Clone(data)}
	}
	entries := maps.Clone(n.durableEntries)
	for _, change := range n.nameChanges {
		if keep() {
			change.apply(entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) { // in an order that the seed can repeat
		entries[name] = entries[name].afterPowerCut(keep)
	}
	return &node{entries: entries, durableEntries: maps.Clone(entries)}
}

// clone returns an unlocked copy of the tree, unsynced changes included.
func (n *node) clone(copies map[*node]*node) *node {
	if c, ok := copies[n]; ok {
		return c
	}
	c := &node{
		data:           slices.Clone(n.data),
		durableData:    slices.Clone(n.durableData),
		dataChanges:    slices.Clone(n.dataChanges),
		entries:        maps.Clone(n.entries),
		durableEntries: maps.Clone(n.durableEntries),
	}
	copies[n] = c
	for name, child := range n.entries {
		c.entries[name] = child.clone(copies)
	}
	for name, child := range n.durableEntries {
		c.durableEntries[name] = child.clone(copies)
	}
	for _, change := range n.nameChanges {
		c.nameChanges = append(c.nameChanges, nameChange{change.node.clone(copies), change.name})
	}
	return c
}

func (n *node) usage() int64 {
	total := int64(len(n.data))
	for _, child := range n.entries {
		total += child.usage()
	}
	return total
}
