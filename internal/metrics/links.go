package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kancilmq/kancil/internal/link"
	"github.com/kancilmq/kancil/internal/transfer"
)

const linkFamily = "link_metrics"

// The counters end with their link, so they have no sum.
var links = table[link.Status]{
	label: func(dst []byte, s *link.Status) []byte {
		dst = appendLabel(appendLabel(appendLabel(dst, "vhost", s.VHost), "kind", string(s.Kind)), "name", s.Name)
		return appendLabel(appendLabel(dst, "upstream", s.Upstream), "id", s.ID)
	},
	columns: []column[link.Status]{
		level("kancil_link_down", linkFamily, "Shovels and federation links that have failed.", func(s *link.Status) int64 {
			if s.State == transfer.Failed {
				return 1
			}
			return 0
		}),
		level("kancil_link_pending_messages", linkFamily, "Messages that links have taken and not yet acknowledged.", func(s *link.Status) int64 { return s.Pending }),
		{name: "kancil_link_forwarded_total", help: "Messages that a link has moved.", groups: linkFamily, value: func(s *link.Status) int64 { return s.Forwarded }},
		{name: "kancil_link_refused_total", help: "Nacks from a link's destination.", groups: linkFamily, value: func(s *link.Status) int64 { return s.Refused }},
	},
}

func (c *scrape) writeLinks() error {
	all := slices.DeleteFunc(c.options.Links.Statuses(), func(s link.Status) bool { return !c.wantsVHost(s.VHost) })
	return links.write(c, func(yield func(*link.Status) bool) {
		for i := 0; i < len(all) && yield(&all[i]); {
			i++
		}
	})
}

func (c *scrape) addLinks(n *node) {
	shovels, federation := map[string]float64{}, map[string]float64{}
	for _, s := range c.options.Links.Statuses() {
		if s.Kind == link.Shovel {
			shovels[s.Word()]++
		} else {
			federation[s.Word()]++
		}
	}
	for status, count := range shovels {
		n.addFloat("rabbitmq_shovel_dynamic", "Shovels on this node.", count, prometheus.Labels{"status": status})
	}
	for status, count := range federation {
		n.addFloat("rabbitmq_federation_links", "Federation links on this node.", count, prometheus.Labels{"status": status})
	}
}
