package management

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

// BenchmarkListing asks a broker that has 100,000 queues for them. A page should take under 50 ms.
func BenchmarkListing(b *testing.B) {
	s := siteOf(b, harness.Start(b))
	queues := make([]string, 100_000)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"orders.customer.%d","durable":true}`, i)
	}
	s.want(204, "POST /definitions/$v", `{"queues":[`+strings.Join(queues, ",")+`]}`)
	if !harness.External() { // recovered queues lie in memory in no helpful order
		s.broker.Terminate()
		s.broker.Restart()
	}
	for _, c := range []struct{ name, query string }{
		{"first page", "page=1"},
		{"middle page", "page=500"},
		{"filtered", "page=1&name=Customer.99"},
		{"filtered by regex", "page=1&name=r.99.*5$&use_regex=true"},
		{"by name", "page=1&sort=name&sort_reverse=true"},
		{"by messages", "page=1&sort=messages&sort_reverse=true"},
		{"by rate", "page=1&sort=message_stats.publish_details.rate&sort_reverse=true"},
		{"by any other field", "page=1&sort=message_bytes"},
		{"all, two columns", "columns=name,messages"},
		{"all", ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := s
			for s.t = b; b.Loop(); {
				s.want(200, "GET /queues?"+c.query)
			}
		})
	}
}
