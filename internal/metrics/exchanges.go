package metrics

import (
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/stats"
)

// An exchange is one at a moment.
type exchange struct {
	*catalog.Exchange
	holder queue // zero unless it delays or deduplicates
}

const exchangeGroup = "exchange_metrics"

var exchanges = table[exchange]{
	label: func(dst []byte, x *exchange) []byte {
		return appendLabel(appendLabel(dst, "vhost", x.VHost().Name()), "exchange", x.Name)
	},
	columns: slices.Concat(
		counters("rabbitmq_exchange_", exchangeGroup, func(x *exchange) *stats.Meter { return &x.Meter }, publishing),
		[]column[exchange]{{name: "kancil_exchange_messages_waiting", help: "Messages that an exchange holds back.", groups: exchangeGroup,
			value: func(x *exchange) int64 { return int64(x.holder.Waiting + x.holder.Letters) }, sparse: true, fold: sum}},
		eventColumns("kancil_exchange_events_total", exchangeGroup, func(x *exchange) *eventCounts { return &x.holder.events }),
	),
}

func (c *scrape) writeExchanges() error {
	return exchanges.write(c, func(yield func(*exchange) bool) {
		var x exchange
		for _, v := range c.wantedVHosts() {
			for definition := range v.Exchanges() {
				if x = (exchange{Exchange: definition}); definition.Holder() != nil {
					c.look(definition.Holder(), &x.holder)
				}
				if !yield(&x) {
					return
				}
			}
		}
	})
}
