package config

import (
	"errors"
	"strconv"
)

const (
	keyDiskRelative = "disk_free_limit.relative"
	keyDiskAbsolute = "disk_free_limit.absolute"
)

// diskSettings are the keys that decide the free space to keep.
type diskSettings struct {
	relative      float64 // times the available memory
	absoluteBytes int64
}

func setDiskRelative(l *loader, value string) error {
	const multipleMax = 1000
	multiple, err := strconv.ParseFloat(value, 64)
	if err == nil && multiple >= 0 && multiple <= multipleMax {
		l.disk.relative = multiple
		return nil
	}
	return errors.New("give a multiple of the available memory from 0 to 1000, such as 1.5")
}

func setDiskAbsolute(l *loader, value string) error {
	bytes, ok := ParseDiskSize(value)
	if !ok {
		return errors.New("give a size, as a whole number with an optional unit, such as 1500MB or 2GiB")
	}
	l.disk.absoluteBytes = bytes
	return nil
}

func (l *loader) resolveDisk(hostBytes int64) {
	switch {
	case l.has(keyDiskAbsolute):
		l.config.DiskFreeLimitBytes = l.disk.absoluteBytes
		l.noticeIfSet(keyDiskRelative, "has no effect: "+keyDiskAbsolute+" takes precedence")
	case l.has(keyDiskRelative):
		l.config.DiskFreeLimitBytes = int64(min(float64(l.totalMemoryBytes(hostBytes))*l.disk.relative, sizeBytesMax))
	}
}

// ParseDiskSize reads a size such as 20GB, in powers of 1000, or 2GiB.
func ParseDiskSize(value string) (bytes int64, ok bool) { return parseSize(value, memoryKilo) }
