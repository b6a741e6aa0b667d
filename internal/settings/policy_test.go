package settings

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/wire"
)

func TestArgumentsAndPoliciesCombine(t *testing.T) {
	table := func(entries string) wire.Table {
		var parsed amqpjson.Table
		if err := json.Unmarshal([]byte("{"+entries+"}"), &parsed); err != nil {
			t.Fatal(err)
		}
		return wire.Table(parsed)
	}
	for _, c := range []struct{ name, arguments, policy, operator, want string }{
		{"arguments alone", `"x-max-length":5`, ``, ``, `"x-max-length":5`},
		{"different keys add up", `"x-expires":1`, `"overflow":"drop-head"`, `"max-length":2`, `"x-expires":1,"x-overflow":"drop-head","x-max-length":2`},
		{"an argument beats a policy", `"x-dead-letter-exchange":"own"`, `"dead-letter-exchange":"other"`, ``, `"x-dead-letter-exchange":"own"`},
		{"an operator beats both", `"x-overflow":"drop-head"`, `"overflow":"drop-head"`, `"overflow":"reject-publish"`, `"x-overflow":"reject-publish"`},
		{"the argument's limit is lowest", `"x-message-ttl":0`, `"message-ttl":2`, `"message-ttl":3`, `"x-message-ttl":0`},
		{"the policy's is", `"x-max-length":3`, `"max-length":1`, `"max-length":2`, `"x-max-length":1`},
		{"the operator's is", `"x-max-length-bytes":3`, `"max-length-bytes":2`, `"max-length-bytes":1`, `"x-max-length-bytes":1`},
		{"no limit is the highest", `"x-delivery-limit":-1`, `"delivery-limit":9`, `"delivery-limit":-1`, `"x-delivery-limit":9`},
		{"the alternate exchange has no prefix", ``, `"alternate-exchange":"spare"`, ``, `"alternate-exchange":"spare"`},
	} {
		got := Effective(table(c.arguments), table(c.policy), table(c.operator))
		if !bytes.Equal(got.Canonical(), table(c.want).Canonical()) {
			t.Errorf("%s: got %v, want {%s}", c.name, wire.Nested(got), c.want)
		}
	}
}
