package config

import (
	"math"
	"slices"
	"time"
)

// This file has the setters of the keys that stand alone.

var queueTypes = []string{"classic", "quorum"}

func setDataDir(l *loader, value string) (err error) {
	l.config.DataDir, err = l.parsePath(value)
	return err
}

func setMaxMessageSize(l *loader, value string) (err error) {
	l.config.MaxMessageBytes, err = parseProtocolSize(value, 1, maxMessageBytesMax)
	return err
}

func setHeartbeat(l *loader, value string) error {
	seconds, err := parseInteger(value, 0, int64(heartbeatMax/time.Second), "seconds")
	l.config.Heartbeat = time.Duration(seconds) * time.Second
	return err
}

func setChannelMax(l *loader, value string) error {
	channels, err := parseInteger(value, 0, math.MaxUint16, "channels")
	l.config.ChannelMax = uint16(channels)
	return err
}

func setFrameMax(l *loader, value string) error {
	bytes, err := parseProtocolSize(value, frameMaxMin, frameMaxMax)
	l.config.FrameMax = uint32(bytes)
	return err
}

func setHandshakeTimeout(l *loader, value string) (err error) {
	l.config.HandshakeTimeout, err = parseMilliseconds(value, 1, math.MaxInt32)
	return err
}

func setTLSHandshakeTimeout(l *loader, value string) (err error) {
	l.config.TLSHandshakeTimeout, err = parseMilliseconds(value, 1, math.MaxInt32)
	return err
}

func setConsumerTimeout(l *loader, value string) (err error) {
	l.config.ConsumerTimeout, err = parseMilliseconds(value, 0, 315_360_000_000)
	return err
}

func setMemoryRelative(l *loader, value string) (err error) {
	l.memory.relative, err = parseFraction(value)
	return err
}

func setMemoryAbsolute(l *loader, value string) (err error) {
	l.memory.absoluteBytes, err = parseMemorySize(value)
	return err
}

func setMemoryTotal(l *loader, value string) (err error) {
	l.memory.totalBytes, err = parseMemorySize(value)
	return err
}

func setLogLevel(l *loader, value string) (err error) {
	l.config.LogLevel, err = parseLogLevel(value)
	return err
}

func setLogFormatter(l *loader, value string) error {
	formatter, err := parseChoice(value, "plaintext", "json")
	l.config.LogJSON = formatter == "json"
	return err
}

func setDefaultQueueType(l *loader, value string) (err error) {
	for _, queueType := range queueTypes {
		if value == "rabbit_"+queueType+"_queue" { // the name of RabbitMQ's module
			value = queueType
		}
	}
	l.config.DefaultQueueType, err = parseChoice(value, queueTypes...)
	return err
}

func addDefinitionsPath(l *loader, value string) error {
	path, err := l.parsePath(value)
	if !slices.Contains(l.config.DefinitionsPaths, path) {
		l.config.DefinitionsPaths = append(l.config.DefinitionsPaths, path)
	}
	return err
}
