package broker

import (
	"log/slog"
	"sync"
)

// noticesMax bounds what clients can make the broker remember and log.
const noticesMax = 1000

// notices logs settings that are accepted and do nothing, once for each name.
type notices struct {
	logger *slog.Logger

	mu   sync.Mutex
	said map[[2]string]bool
}

func (n *notices) idle(kind string, names []string, where slog.Attr) {
	for _, name := range names {
		n.once(kind, name, where)
	}
}

func (n *notices) once(kind, name string, where slog.Attr) {
	n.mu.Lock()
	key := [2]string{kind, name}
	fresh := !n.said[key] && len(n.said) < noticesMax
	if fresh {
		if n.said == nil {
			n.said = map[[2]string]bool{}
		}
		n.said[key] = true
	}
	n.mu.Unlock()
	if fresh {
		n.logger.Warn("this "+kind+" is accepted but has no effect; this is logged once", "name", name, where)
	}
}
