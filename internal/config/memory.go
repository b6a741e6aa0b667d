package config

import (
	"cmp"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	defaultMemoryShare = 0.4
	// unknownMemoryBytes stands in on a system that does not report its memory.
	unknownMemoryBytes = 1 << 30
)

// hostMemoryBytes returns the container's limit or the machine's memory,
// whichever is less: a container may be allowed more than the machine has.
func hostMemoryBytes() int64 {
	least := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := provider(); err == nil {
			least = min(least, limit)
		}
	}
	if least == math.MaxInt64 {
		return unknownMemoryBytes
	}
	return int64(least)
}

func share(totalBytes int64, fraction float64) int64 {
	return int64(float64(totalBytes) * fraction)
}

func (l *loader) totalMemoryBytes(hostBytes int64) int64 {
	return cmp.Or(l.memory.totalBytes, hostBytes)
}

// memorySettings are the keys that together decide the budget. Zero means
// that the file does not have the key.
type memorySettings struct {
	relative      float64
	absoluteBytes int64
	totalBytes    int64
}

// resolveMemory sets the budget once the whole file is read, so that the
// order of the keys does not matter.
func (l *loader) resolveMemory(hostBytes int64) {
	totalBytes := l.totalMemoryBytes(hostBytes)
	budget := share(totalBytes, cmp.Or(l.memory.relative, defaultMemoryShare))
	if l.memory.absoluteBytes != 0 {
		budget = min(l.memory.absoluteBytes, totalBytes)
		l.noticeIfSet(keyMemoryRelative, "has no effect: "+keyMemoryAbsolute+" takes precedence")
		if budget < l.memory.absoluteBytes {
			l.noticeIfSet(keyMemoryAbsolute, "is lowered to the memory available; set "+keyMemoryTotal+" if there is more")
		}
	} else if budget < memoryBytesMin {
		l.noticeIfSet(keyMemoryRelative, "gives less than the smallest budget, so 32 MiB is used")
	}
	l.config.MemoryBytes = max(budget, memoryBytesMin)
}
