package management

import "testing"

func TestPoliciesAreSetListedAndDeleted(t *testing.T) {
	s := start(t)
	for _, kind := range []string{"/policies", "/operator-policies"} {
		path := kind + "/$v/p"
		s.want(201, "PUT "+path, `{"pattern":"^a","definition":{"max-length":1}}`)
		s.shows(path, `{"vhost":"$v","name":"p","pattern":"^a","apply-to":"all","priority":0,"definition":{"max-length":1}}`)
		const policy = `{"pattern":"^(?!amq)","apply-to":"queues","priority":-2,"definition":{"message-ttl":1000}}`
		s.want(204, "PUT "+path, policy)
		s.shows(kind+"/$v", "["+policy+"]")
		for _, bad := range []string{
			`{}`,
			`{"pattern":"(","definition":{"max-length":1}}`,
			`{"pattern":"","definition":{}}`,
			`{"pattern":"","definition":{"nonsense":1}}`,
			`{"pattern":"","definition":{"max-length":"one"}}`,
			`{"pattern":"","definition":{"max-length":1},"apply-to":"nonsense"}`,
		} {
			s.want(400, "PUT "+path, bad)
		}
		s.want(204, "DELETE "+path)
		s.want(404, "DELETE "+path)
		s.want(404, "GET "+path)
	}
}

func TestTheHighestPolicyAppliesToALiveQueueUnderTheOperatorsCap(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.want(201, "PUT /queues/$v/unmatched")
	s.want(201, "PUT /policies/$v/low", `{"pattern":"^q","priority":1,"definition":{"message-ttl":600000}}`)
	s.want(201, "PUT /policies/$v/high", `{"pattern":"^q","priority":2,"definition":{"max-length":5}}`)
	s.want(201, "PUT /policies/$v/exchanges", `{"pattern":"^q","priority":3,"apply-to":"exchanges","definition":{"max-length":9}}`)
	s.shows("/queues/$v", `[{"policy":"high","effective_policy_definition":{"max-length":5,"message-ttl":null}},{"policy":null}]`)

	s.want(201, "PUT /operator-policies/$v/cap", `{"pattern":"^q","apply-to":"queues","definition":{"max-length":2}}`)
	s.shows("/queues/$v/q", `{"policy":"high","operator_policy":"cap","effective_policy_definition":{"max-length":2}}`)
	s.want(204, "DELETE /policies/$v/high")
	s.shows("/queues/$v/q", `{"policy":"low","effective_policy_definition":{"max-length":2,"message-ttl":600000}}`)
}

func TestALengthPolicyTrimsMessagesThatAreAlreadyThere(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	s.publish("amq.default", "q", "1", "2", "3", "4")
	s.want(201, "PUT /policies/$v/p", `{"pattern":"^q","definition":{"max-length":3}}`)
	s.comesToShow("/queues/$v/q", `{"messages":3}`)
	s.want(201, "PUT /operator-policies/$v/cap", `{"pattern":"^q","definition":{"max-length":2}}`)
	s.comesToShow("/queues/$v/q", `{"messages":2}`)
	s.wantDrained("q", "3", "4")
}

func TestAPolicyGivesALiveExchangeAnAlternate(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /exchanges/$v/e")
	s.want(201, "PUT /queues/$v/unrouted")
	s.want(201, "POST /bindings/$v/e/amq.fanout/q/unrouted")
	c := s.connect()
	c.publish("e", "k", "before")
	s.want(201, "PUT /policies/$v/p", `{"pattern":"^e$","apply-to":"exchanges","definition":{"alternate-exchange":"amq.fanout"}}`)
	s.shows("/exchanges/$v/e", `{"policy":"p"}`)
	c.publish("e", "k", "during")
	s.want(204, "DELETE /policies/$v/p")
	c.publish("e", "k", "after")
	s.wantDrained("unrouted", "during")
}

func TestMirroringPoliciesAreAccepted(t *testing.T) {
	s := startKancil(t, "RabbitMQ 4 refuses ha-mode")
	s.want(201, "PUT /queues/$v/q")
	s.want(201, "PUT /policies/$v/ha", `{"pattern":"","definition":{"ha-mode":"exactly","ha-params":2,"ha-sync-mode":"automatic","queue-mode":"lazy"}}`)
	s.shows("/queues/$v/q", `{"policy":"ha"}`)
}

func TestParametersAreSetListedAndDeleted(t *testing.T) {
	s := start(t)
	const path = "/parameters/federation-upstream/$v/p"
	s.want(201, "PUT "+path, `{"value":{"uri":"amqp:///first"}}`)
	s.want(204, "PUT "+path, `{"value":{"uri":"amqp:///second"}}`)
	const parameter = `{"component":"federation-upstream","vhost":"$v","name":"p","value":{"uri":"amqp:///second"}}`
	s.shows(path, parameter)
	s.shows("/parameters/federation-upstream/$v", "["+parameter+"]")
	s.shows("/parameters/nonsense", "[]")
	s.want(400, "PUT "+path, `{}`)
	s.want(400, "PUT /parameters/nonsense/$v/p", `{"value":{}}`)
	s.want(204, "DELETE "+path)
	s.want(404, "DELETE "+path)

	s.want(201, "PUT /global-parameters/$v", `{"value":1}`)
	s.want(204, "PUT /global-parameters/$v", `{"value":{"a":[true]}}`)
	s.shows("/global-parameters/$v", `{"name":"$v","value":{"a":[true]}}`)
	s.want(204, "DELETE /global-parameters/$v")
	s.want(404, "GET /global-parameters/$v")
	s.want(404, "DELETE /global-parameters/$v")
}

func TestLimitsAndOperatorPoliciesAreParametersToo(t *testing.T) {
	s := start(t)
	const limits, policy = "/parameters/vhost-limits/$v/limits", "/parameters/operator_policy/$v/cap"
	s.want(201, "PUT "+limits, `{"value":{"max-queues":1,"max-connections":2}}`)
	s.want(400, "PUT "+limits, `{"value":{"max-queues":5,"nonsense":2}}`)
	s.shows("/vhost-limits/$v", `[{"value":{"max-queues":1,"max-connections":2}}]`)
	s.want(204, "PUT "+limits, `{"value":{"max-queues":3}}`)
	s.shows("/vhost-limits/$v", `[{"value":{"max-queues":3,"max-connections":null}}]`)
	s.want(204, "DELETE "+limits)
	s.shows("/vhost-limits/$v", `[]`)

	const rule = `{"pattern":"^q","apply-to":"queues","priority":1,"definition":{"max-length":2}}`
	s.want(201, "PUT "+policy, `{"value":`+rule+`}`)
	s.shows("/operator-policies/$v/cap", rule)
	s.shows(policy, `{"value":`+rule+`}`)
	s.want(204, "DELETE "+policy)
	s.shows("/operator-policies/$v", `[]`)
}

func TestAPolicymakerCannotLiftAnOperatorsLimitsAsParameters(t *testing.T) {
	s := startKancil(t, "RabbitMQ allows it")
	user := s.addUser("policymaker")
	s.want(204, "PUT /vhost-limits/$v/max-queues", `{"value":1}`)
	s.want(201, "PUT /operator-policies/$v/cap", `{"pattern":"","definition":{"max-length":2}}`)
	user.want(401, "PUT /parameters/vhost-limits/$v/limits", `{"value":{"max-queues":100}}`)
	user.want(401, "DELETE /parameters/vhost-limits/$v/limits")
	user.want(401, "DELETE /parameters/operator_policy/$v/cap")
	user.want(401, "PUT /global-parameters/cluster_name", `{"value":"mine"}`)
}
