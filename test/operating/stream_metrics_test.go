package operating

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestAGroupsOffsetLagAndPendingAreMeasured(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t)
	c := connect(t, b.Addr)
	c.declare("events", amqp.Table{"x-queue-type": "stream"})
	c.send("events", "0", "1", "2", "3", "4", "5", "6")
	must(t, c.Qos(2, 0, false))
	for group, offset := range map[string]int{"billing": 1, "audit": 6} {
		_, err := c.Consume("events", group, false, false, false, false, amqp.Table{"x-stream-group": group, "x-stream-offset": offset})
		must(t, err)
	}
	const ofBilling = `{vhost="/",queue="events",group="billing"}`
	awaitSeries(t, b, "/metrics/per-object", series{
		"kancil_stream_group_offset" + ofBilling: 1, "kancil_stream_group_lag" + ofBilling: 4,
		"kancil_stream_group_pending" + ofBilling: 2, "kancil_stream_group_members" + ofBilling: 1,
	})
	awaitSeries(t, b, "/metrics/detailed?family=stream_group_metrics", series{"kancil_detailed_stream_group_lag" + ofBilling: 4})
	awaitSeries(t, b, "/metrics", series{"kancil_stream_group_lag": 4, "kancil_stream_group_pending": 3, "rabbitmq_queue_messages": 7})
}
