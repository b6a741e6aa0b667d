package management

import (
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestListsArePagedFilteredAndSorted(t *testing.T) {
	s := start(t)
	for _, name := range []string{"delta", "alpha", "Echo", "charlie", "bravo"} {
		s.want(201, "PUT /queues/$v/"+name)
	}
	s.publish("amq.default", "charlie", "1", "2")
	s.publish("amq.default", "alpha", "1")

	s.shows("/queues/$v?page=2&page_size=2", `{"page":2,"page_size":2,"page_count":3,"item_count":2,"filtered_count":5,"total_count":5,
		"items":[{"name":"bravo"},{"name":"charlie"}]}`)
	s.shows("/queues/$v?page=1&name=CH", `{"page_size":100,"filtered_count":2,"total_count":5,"items":[{"name":"Echo"},{"name":"charlie"}]}`)
	s.shows("/queues/$v?page=1&name=a$&use_regex=true", `{"items":[{"name":"alpha"},{"name":"delta"}]}`)
	s.shows("/queues/$v?page=1&name=nothing", `{"page_count":0,"item_count":0,"items":[]}`)
	s.shows("/queues/$v?page=1&page_size=1&sort=name&sort_reverse=true", `{"items":[{"name":"delta"}]}`)
	s.shows("/queues/$v?page=1&page_size=2&sort=messages&sort_reverse=true", `{"items":[{"name":"charlie","messages":2},{"name":"alpha","messages":1}]}`)
	s.shows("/queues/$v?page=1&page_size=1&sort=message_stats.publish&sort_reverse=true", `{"items":[{"name":"charlie"}]}`)

	c := s.connect()
	harness.Eventually(t, func() error {
		c.publish("", "bravo", "keeps", "coming", "in")
		return s.do("GET /queues/$v?page=1&page_size=1&sort=message_stats.publish_details.rate&sort_reverse=true").compare(`{"items":[{"name":"bravo"}]}`)
	})

	s.want(400, "GET /queues/$v?page=4&page_size=2").holds(`{"error":"page_out_of_range"}`)
	s.want(400, "GET /queues/$v?page=0").holds(`{"error":"invalid_pagination_parameters"}`)
	s.want(400, "GET /queues/$v?page=1&page_size=501").holds(`{"error":"invalid_pagination_parameters"}`)
	s.want(400, "GET /queues/$v?page=x")
	s.want(400, "GET /queues/$v?page=1&name=(&use_regex=true")
	s.want(404, "GET /queues/$v-missing")
}

func TestColumnsChooseFields(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q", `{"arguments":{"x-max-length":5}}`)
	s.publish("amq.default", "q", "1")
	const (
		columns = "?columns=name,arguments.x-max-length,message_stats.publish,unknown"
		want    = `{"name":"q","vhost":null,"arguments":{"x-max-length":5},"message_stats":{"publish":1,"publish_details":null}}`
	)
	s.shows("/queues/$v/q"+columns, want)
	s.shows("/queues/$v/"+columns, "["+want+"]")
}

func TestAListFollowsDeclaresAndDeletes(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/b")
	s.shows("/queues/$v", `[{"name":"b"}]`)
	s.want(201, "PUT /queues/$v/c")
	s.want(201, "PUT /queues/$v/a")
	s.want(204, "DELETE /queues/$v/b")
	s.shows("/queues/$v", `[{"name":"a"},{"name":"c"}]`)
	s.want(204, "DELETE /vhosts/$v")
	s.want(201, "PUT /vhosts/$v")
	s.shows("/queues/$v", `[]`)
}
