package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/ctl"
	"github.com/kancilmq/kancil/internal/ctl/api"
)

// plugins returns those that are enabled on any node, or built in.
func (b *broker) plugins(ctx context.Context) (names []string, err error) {
	if b.isKancil() {
		return ctl.BuiltInPlugins(), nil
	}
	// A node that has just started lists none for some seconds. Without its name it
	// would then be an empty object, which RabbitMQ writes as an array.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		nodes, err := api.Get[[]entry](ctx, b.api, api.Path{"nodes"}, "name", "enabled_plugins")
		for _, node := range nodes {
			names = append(names, field[[]string](node, "enabled_plugins")...)
		}
		if slices.Sort(names); err != nil || names != nil || time.Now().After(deadline) {
			return slices.Compact(names), err
		}
	}
}

// compareServices finds the plugins and the protocols that the target lacks.
func (s *screening) compareServices(ctx context.Context) error {
	plugins, err := s.from.plugins(ctx)
	if err != nil {
		return err
	}
	for _, name := range plugins {
		// What Kancil has built in need not be in use, and is judged by the definitions.
		if !s.from.isKancil() && !slices.Contains(s.plugins, name) {
			s.losses.add("The target lacks these plugins", name)
		}
	}

	missing := map[string]bool{}
	for _, l := range s.from.Listeners {
		if l.Protocol != "clustering" && !slices.ContainsFunc(s.to.Listeners, func(other listener) bool { return other.Protocol == l.Protocol }) {
			missing[l.Protocol] = true
		}
	}
	for _, protocol := range slices.Sorted(maps.Keys(missing)) {
		s.losses.add("The target does not listen for these protocols", protocol)
	}

	connections, err := api.Get[[]entry](ctx, s.from.api, api.Path{"connections"}, "name", "protocol")
	inUse := map[string]int{}
	for _, c := range connections {
		// A direct connection is a plugin's own.
		if protocol := c.text("protocol"); protocol != "" && !strings.HasSuffix(protocol, "0-9-1") && !strings.HasPrefix(protocol, "Direct") {
			inUse[protocol]++
		}
	}
	for _, protocol := range slices.Sorted(maps.Keys(inUse)) {
		if s.to.isKancil() {
			s.losses.add("Kancil speaks only AMQP 0-9-1, and the source has connections of other protocols", fmt.Sprintf("%s (%d)", protocol, inUse[protocol]))
		}
	}
	return err
}
