package api

// An access says who may call a route.
type access struct {
	tags    []string // any one will do; nil needs no login
	refusal string   // RabbitMQ's reason for those who have none of them
	doc     string
}

func (a *access) public() bool { return a.tags == nil }
