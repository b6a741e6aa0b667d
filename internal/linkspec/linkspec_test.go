package linkspec

import (
	"fmt"
	"strings"
	"testing"
)

const ends = `"src-uri":"amqp://","dest-uri":["amqp://a","amqps://b"],`

func TestWhatIsWrongOrIdleIsNamed(t *testing.T) {
	for _, c := range []struct{ component, value, want string }{
		{ShovelComponent, `[]`, "must be a JSON object"},
		{ShovelComponent, `{"dest-uri":"amqp://","src-queue":"q"}`, `"src-uri" is missing`},
		{ShovelComponent, `{"src-uri":[],"dest-uri":"amqp://","src-queue":"q"}`, `"src-uri" is missing`},
		{ShovelComponent, `{"src-uri":7,"dest-uri":"amqp://","src-queue":"q"}`, `"src-uri" must be a URI`},
		{ShovelComponent, `{` + ends + `"dest-queue":"q"}`, `give "src-queue" or "src-exchange"`},
		{ShovelComponent, `{` + ends + `"src-exchange":""}`, "cannot be the default exchange"},
		{ShovelComponent, `{` + ends + `"src-queue":"q","dest-queue":"q","dest-exchange":"x"}`, `"dest-exchange", not both`},
		{ShovelComponent, `{` + ends + `"src-queue":"` + strings.Repeat("q", 256) + `"}`, "longer than 255"},
		{ShovelComponent, `{` + ends + `"src-queue":"q","src-qeue":"q"}`, `unrecognised keys ["src-qeue"]`},
		{ShovelComponent, `{` + ends + `"src-queue":"q","ack-mode":"maybe"}`, `"ack-mode" must be one of`},
		{ShovelComponent, `{` + ends + `"src-queue":"q","src-prefetch-count":65536}`, "from 0 to 65535"},
		{ShovelComponent, `{` + ends + `"src-queue":"q","reconnect-delay":-1}`, `"reconnect-delay" must be`},
		{ShovelComponent, `{` + ends + `"src-queue":"q","delete-after":"soon"}`, `"delete-after" must be one of`},
		{ShovelComponent, `{` + ends + `"src-queue":"q","delete-after":5,"ack-mode":"no-ack"}`, "would lose"},
		{ShovelComponent, `{` + ends + `"src-queue":"q","publish-properties":{"colour":"red"}}`, `"colour" is not a property`},
		{ShovelComponent, `{` + ends + `"src-queue":"q","publish-properties":{"priority":"high"}}`, "property priority"},
		{ShovelComponent, `{` + ends + `"src-queue":"q","src-exchange-key":"k"}`, "[src-exchange-key] <nil>"},
		{ShovelComponent, `{"src-protocol":"amqp10","src-address":"a"}`, "[] <nil>"},
		{UpstreamComponent, `{"uri":"http://h"}`, `"uri" is not a valid URI`},
		{UpstreamComponent, `{"uri":"amqp://h","max-hops":-1}`, `"max-hops" must be from`},
		{UpstreamComponent, `{"uri":"amqp://h?depth=2","bind-nowait":true}`, "[depth in uri bind-nowait] <nil>"},
		{UpstreamComponent, `{"uri":"amqp://h?cacertfile=ca.pem&verify=verify_peer"}`, "[cacertfile without amqps in uri verify without amqps in uri] <nil>"},
		{UpstreamComponent, `{"uri":"amqps://h?cacertfile=ca.pem&auth_mechanism=external"}`, "[] <nil>"},
		{UpstreamComponent, `{"uri":"amqp://h?auth_mechanism=amqplain"}`, "[auth_mechanism in uri] <nil>"},
		{UpstreamComponent, `{"uri":"amqp://h","ack-mode":"no-ack","prefetch-count":5}`, "[prefetch-count with no-ack] <nil>"},
		{SetComponent, `{}`, "must be a JSON array"},
		{SetComponent, `[{"upstream":"a"},{"exchange":"x"}]`, `entry 2: "upstream" is missing`},
		{SetComponent, `[{"upstream":"a","uri":"amqp://"}]`, "unrecognised"},
	} {
		if got := fmt.Sprint(Check(c.component, []byte(c.value))); !strings.Contains(got, c.want) {
			t.Errorf("%s %s:\n got %s\nwant %s", c.component, c.value, got, c.want)
		}
	}
}

func TestAKeyBeatsItsOlderAlias(t *testing.T) {
	s, err := ParseShovel([]byte(`{` + ends + `"src-queue":"q","src-prefetch-count":5,"prefetch-count":9,"src-delete-after":"never","delete-after":3,
		"dest-add-forward-headers":false,"add-forward-headers":true,"add-timestamp-header":true}`))
	if err != nil || s.Prefetch != 5 || s.DeleteAfter != Never || s.ForwardHeaders || !s.TimestampHeader {
		t.Errorf("got %+v and %v", s, err)
	}
}

func TestAMemberOfASetOverridesOnlyItsOwnKeys(t *testing.T) {
	upstream, _ := ParseUpstream([]byte(`{"uri":"amqp://h","exchange":"x","max-hops":3,"prefetch-count":7}`))
	members, err := ParseSet([]byte(`[{"upstream":"u","max-hops":2}]`))
	if err != nil {
		t.Fatal(err)
	}
	if u := members[0].Over(upstream); u.MaxHops != 2 || u.Exchange != "x" || u.Prefetch != 7 || members[0].Renames {
		t.Errorf("got %+v", u)
	}
}
