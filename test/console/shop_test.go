//go:build clients

package console

import (
	_ "embed"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
)

//go:embed shop.json
var shopDefinitions string

// openShop sets up an application that has one of each common trouble.
func (s site) openShop() {
	s.t.Helper()
	s.do("POST definitions", shopDefinitions)
	s.do("PUT queues/%2F/events/groups/audit", `{"offset":"first"}`)
	c := s.connect("checkout")
	for i := range 3 {
		c.publish("shop", "order.paid", fmt.Sprintf(`{"order":%d}`, i))
		c.send("shop", "payment.due", amqp.Publishing{
			ContentType: "application/json", MessageId: fmt.Sprint("payment-", i), Headers: amqp.Table{"trace": int64(9007199254740993)},
			Body: fmt.Appendf(nil, `{"order":%d,"customer":12345678901234567890,"amount":{"value":19.90,"currency":"EUR"},"tags":[]}`, i),
		})
	}
	c.publish("shop", "refund.asked", "nothing is bound for this")
	c.reject("payments", 3)
	expect.Receive(s.t, s.connect("packing").consume("orders", 1))
	s.has("queues/%2F/payments.dead", `"messages_ready":3`)
}
