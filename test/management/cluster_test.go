package management

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// sitesOf returns a new vhost as each node shows it.
func sitesOf(t *testing.T, nodes []*harness.Broker) (sites []site) {
	t.Helper()
	s := siteOf(t, nodes[0])
	for _, s.broker = range nodes {
		sites = append(sites, s)
	}
	return sites
}

// nodeOf returns the name of the node that runs a queue.
func (s site) nodeOf(queue string) string {
	s.t.Helper()
	return decode[struct{ Node string }](s.want(200, "GET /queues/$v/"+queue)).Node
}

type clusterState struct {
	Groups []struct {
		Name, Leader string
		Replicas     []struct{ Voter, Online bool }
	}
}

// startSettledCluster waits until two nodes lead a shard each, and all replicas vote.
func startSettledCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	c := harness.StartCluster(t, 3, "cluster.shards = 2")
	for _, s := range sitesOf(t, c.Nodes) {
		const three = `{"replicas":[{"voter":true,"online":true},{"voter":true,"online":true},{"voter":true,"online":true}]}`
		s.comesToShow("/cluster", `{"groups":[`+three+`,`+three+`,`+three+`]}`)
		harness.Eventually(t, func() error {
			if g := decode[clusterState](s.want(200, "GET /cluster")).Groups; g[1].Leader == g[2].Leader || g[1].Leader == "" || g[2].Leader == "" {
				return fmt.Errorf("the leaders have not spread: %v", g)
			}
			return nil
		})
	}
	return c
}

func TestEveryNodeShowsTheWholeCluster(t *testing.T) {
	t.Parallel()
	nodes := startSettledCluster(t).Nodes
	for name, test := range map[string]func(*testing.T, []site){
		"members": showsMembers, "pages": mergesPages, "queues": forwardsToQueues, "clients": findsClients,
		"figures": sumsFigures, "rights": keepsRights, "links": findsLinks,
	} {
		t.Run(name, func(t *testing.T) { test(t, sitesOf(t, nodes)) })
	}
}

func showsMembers(_ *testing.T, sites []site) {
	for _, s := range sites {
		s.shows("/cluster", `{"clustered":true,"nodes":[{"running":true,"being_drained":false,"disk_alarm":false},{"running":true},{"running":true}],
			"groups":[{"name":"catalog"},{"name":"shard-0"},{"name":"shard-1"}]}`)
		s.shows("/nodes", `[{"name":"n1","running":true,"being_drained":false},{"name":"n2","running":true},{"name":"n3","running":true}]`)
		s.shows("/nodes/n2", fmt.Sprintf(`{"name":"n2","db_dir":%q}`, sites[1].broker.DataDir))
		s.shows("/vhosts/$v", `{"cluster_state":{"n1":"running","n2":"running","n3":"running"}}`)
		s.want(404, "GET /nodes/n9")
		s.want(404, "PUT /nodes/n9/drain").says("no such node")
		s.want(409, "POST /cluster/join", `{"address":"`+sites[0].broker.ClusterAddr+`"}`).says("already")
		s.want(400, "POST /cluster/join", `{"address":"nowhere"}`).says("address")
		s.want(409, "POST /cluster/recover", `{"lost":["n2"]}`).says("n2 is running")
	}
	sites[0].want(409, "DELETE /nodes/n2").says("stop or drain it first")
}

func mergesPages(t *testing.T, sites []site) {
	const count = 900 // enough that late pages start from a mark
	var names, definitions []string
	for i := range count {
		names = append(names, fmt.Sprintf("q%03d", i))
		definitions = append(definitions, fmt.Sprintf(`{"name":"q%03d","durable":true,"arguments":{"x-max-length":%d}}`, i, count+i*7%count))
	}
	sites[0].want(204, "POST /definitions/$v", `{"queues":[`+strings.Join(definitions, ",")+`]}`)
	// These all lie on one node, and side by side.
	owner := sites[2].connect()
	for i := range 200 {
		names = append(names, fmt.Sprintf("q450-%03d", i))
		_, err := owner.QueueDeclare(names[len(names)-1], false, false, true, false, nil)
		must(t, err)
	}
	slices.Sort(names)
	type item struct{ Name string }
	namesOf := func(items []item) (names []string) {
		for _, q := range items {
			names = append(names, q.Name)
		}
		return names
	}
	for i, query := range []string{"", "sort_reverse=true", "sort=arguments.x-max-length"} {
		s, want := sites[i], slices.Clone(names)
		switch i {
		case 1:
			slices.Reverse(want)
		case 2:
			slices.SortStableFunc(want, func(a, b string) int { return limitOf(a, count) - limitOf(b, count) })
		}
		expect.EqualSlices(t, query, namesOf(decode[[]item](s.want(200, "GET /queues/$v?columns=name&"+query))), want)
		for page, part := range slices.Collect(slices.Chunk(want, 130)) {
			r := s.want(200, fmt.Sprintf("GET /queues/$v?columns=name&page=%d&page_size=130&%s", page+1, query))
			r.holds(fmt.Sprintf(`{"page_count":9,"item_count":%d,"filtered_count":1100,"total_count":1100}`, len(part)))
			expect.EqualSlices(t, r.request, namesOf(decode[struct{ Items []item }](r).Items), part)
		}
		s.want(400, "GET /queues/$v?page=10&page_size=130").says("no page 10")
		s.shows("/queues/$v?page=2&page_size=2&name=^q.77&use_regex=true", `{"filtered_count":9,"total_count":1100,"items":[{"name":"q277"},{"name":"q377"}]}`)
	}
	owner.publish("", "q001", "1", "2", "3")
	owner.publish("", "q002", "1", "2")
	owner.publish("", "q450-000", "1")
	for _, s := range sites {
		equal(t, "the fullest", s.want(200, "GET /queues/$v?page=1&page_size=3&sort=messages&sort_reverse=true&columns=messages").body,
			`{"page":1,"page_size":3,"page_count":367,"item_count":3,"filtered_count":1100,"total_count":1100,"items":[{"messages":3},{"messages":2},{"messages":1}]}`)
		s.shows("/attention?page=1&name=q00", `{"items":[{"name":"q001","messages":3},{"name":"q002","messages":2}]}`)
	}
	sites[0].want(204, "DELETE /vhosts/$v")
}

// limitOf returns the length limit of a queue of mergesPages, or 0.
func limitOf(name string, count int) int {
	var i int
	if _, err := fmt.Sscanf(name+".", "q%d.", &i); err != nil {
		return 0
	}
	return count + i*7%count
}

func forwardsToQueues(t *testing.T, sites []site) {
	first := sites[0]
	first.want(201, "PUT /queues/$v/"+escape("a/b c"), `{"durable":true}`)
	first.want(201, "PUT /queues/$v/log", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	first.want(201, "PUT /exchanges/$v/later", `{"type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"fanout"}}`)
	c := first.connect()
	c.publish("", "a/b c", "one")
	c.publish("", "log", "one", "two")
	equal(t, "confirmed", c.try("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}, Body: []byte("held")}), true)
	node := first.nodeOf(escape("a/b c"))
	for i, s := range sites {
		path := "/queues/$v/" + escape("a/b c")
		r := s.want(200, "GET "+path)
		r.holds(`{"name":"a/b c","state":"running","messages":1,"node":"` + node + `","leader":"` + node + `"}`)
		replicas := decode[struct{ Members, Online []string }](r)
		expect.EqualSlices(t, "members", slices.Sorted(slices.Values(replicas.Members)), []string{"n1", "n2", "n3"})
		expect.EqualSlices(t, "online", replicas.Online, replicas.Members)
		s.shows(path+"/messages", `[{"payload":"one"}]`)
		s.want(400, "GET "+path+"/messages?count=x").says("count")
		s.shows("/queues/$v/amq.delayed.later/messages", `[{"payload":"held"}]`)
		s.shows("/exchanges/$v/later", `{"messages_delayed":1}`)
		s.want(202, "POST "+path+"/redrive", `{"reason":"expired"}`)
		sites[(i+1)%3].comesToShow(path+"/redrive", `{"state":"finished","skipped":1}`)
		s.want(201, "PUT /queues/$v/log/groups/g", `{"offset":1}`)
		s.shows("/queues/$v/log/groups", `[{"name":"g","lag":1}]`)
		s.want(204, "DELETE /queues/$v/log/groups/g")
		s.shows("/streams/$v", `[{"name":"log","next_offset":2}]`)
		s.want(404, "GET /queues/$v/missing")
	}
}

func findsClients(t *testing.T, sites []site) {
	user := sites[0].addUser("management")
	var clients []*client
	for i, s := range sites {
		s.want(201, fmt.Sprintf("PUT /queues/$v/q%d", i), `{"durable":true}`)
		clients = append(clients, s.as(user.user, user.password).connect())
	}
	for _, queue := range []string{"q0", "q1"} { // on two shards
		_, err := clients[2].Consume(queue, "tag-"+queue, false, false, false, false, nil)
		must(t, err)
	}
	connection, channel := "/connections/"+escape(clients[2].name()), "/channels/"+escape(clients[2].name()+" (1)")
	const consumers = `[{"consumer_tag":"tag-q0","channel_details":{"node":"n3"}},{"consumer_tag":"tag-q1","channel_details":{"node":"n3"}}]`
	for _, s := range sites {
		s.shows("/vhosts/$v/connections?sort=node", `[{"node":"n1"},{"node":"n2"},{"node":"n3"}]`)
		s.shows("/vhosts/$v/channels?sort=node&sort_reverse=true", `[{"node":"n3","consumer_count":2},{"node":"n2"},{"node":"n1"}]`)
		s.shows("/consumers/$v", consumers)
		s.shows(connection, `{"node":"n3","user":"$u"}`)
		s.shows(connection+"/channels", `[{"node":"n3","number":1}]`)
		s.shows(channel, `{"node":"n3","consumer_details":`+consumers+`}`)
		s.as(user.user, user.password).shows("/overview", `{"object_totals":{"connections":3,"channels":3,"consumers":2,"queues":3}}`)
		s.want(404, "GET /connections/nobody")
	}
	sites[0].withHeader("X-Reason", "moving out").want(204, "DELETE "+connection)
	clients[2].wantClosed(amqp.ConnectionForced, "moving out")
	sites[2].withHeader("X-Reason", "all out").want(204, "DELETE /connections/username/$u")
	clients[0].wantClosed(amqp.ConnectionForced, "all out")
	clients[1].wantClosed(amqp.ConnectionForced, "all out")
}

func sumsFigures(t *testing.T, sites []site) {
	user := sites[0].addUser("management")
	sites[0].want(201, "PUT /exchanges/$v/all", `{"type":"fanout"}`)
	for _, queue := range []string{"a", "b"} {
		sites[0].want(201, "PUT /queues/$v/"+queue, `{"durable":true}`)
		sites[0].want(201, "POST /bindings/$v/e/all/q/"+queue)
	}
	for _, s := range sites {
		s.connect().publish("all", "", "one", "two")
	}
	sites[1].connect().publish("amq.topic", "", "lost")
	sites[2].want(200, "POST /queues/$v/a/get", take(1, "ack_requeue_false"))
	for _, s := range sites {
		const sums = `"message_stats":{"publish":7,"confirm":7,"drop_unroutable":1,"get":1,"ack":1}`
		s.shows("/vhosts/$v", `{"messages":11,`+sums+`}`)
		s.shows("/vhosts?page=1&name=$v", `{"items":[{"messages":11,`+sums+`}]}`)
		s.as(user.user, user.password).shows("/overview", `{"queue_totals":{"messages":11},`+sums+`}`)
		s.shows("/exchanges/$v/all", `{"message_stats":{"publish_in":6,"publish_out":12}}`)
		s.shows("/exchanges/$v?page=1&page_size=2&sort=message_stats.publish_in&sort_reverse=true", `{"items":[{"name":"all"},{"name":"amq.topic"}]}`)
		o := decode[struct {
			Listeners []json.RawMessage
			Totals    struct {
				Details struct{ Samples []json.RawMessage } `json:"messages_details"`
			} `json:"queue_totals"`
		}](s.want(200, "GET /overview?lengths_age=60&lengths_incr=5"))
		equal(t, "listeners", len(o.Listeners), 9)
		equal(t, "samples", len(o.Totals.Details.Samples), 13)
	}
}

func keepsRights(_ *testing.T, sites []site) {
	sites[0].addUser("management")
	sites[0].want(204, "PUT /permissions/$v/$u", `{"configure":"","write":"","read":"^open$"}`)
	sites[0].want(201, "PUT /queues/$v/open", `{"durable":true}`)
	sites[0].want(201, "PUT /queues/$v/closed", `{"durable":true}`)
	connection := "/connections/" + escape(sites[1].connect().name())
	for _, s := range sites {
		// What nodes tell each other counts for nothing from a client.
		s = s.as(s.ownUser, testPassword).withHeader("X-Kancil-User", "owner").withHeader("X-Kancil-Inquiry", "portion")
		s.shows("/queues/$v/open/messages", `[]`)
		s.want(401, "GET /queues/$v/closed/messages").says("refused for user '$u'")
		s.shows("/connections", `[]`)
		s.shows("/queues?columns=name", `[{"name":"closed"},{"name":"open"}]`)
		for _, request := range []string{"GET " + connection, "DELETE " + connection, "DELETE /connections/username/guest", "GET /cluster", "PUT /nodes/n1/drain"} {
			s.want(401, request)
		}
		s.as("", "").want(401, "GET /queues")
	}
}

func findsLinks(_ *testing.T, sites []site) {
	sites[0].want(201, "PUT /parameters/shovel/$v/move", `{"value":{"src-uri":"amqp:///$v","src-queue":"from","dest-uri":"amqp:///$v","dest-queue":"to"}}`)
	for _, s := range sites {
		s.comesToShow("/shovels/$v", `[{"name":"move","state":"running"}]`)
		s.shows("/shovels/vhost/$v/move", `{"name":"move"}`)
		s.want(204, "DELETE /shovels/vhost/$v/move/restart")
		s.want(404, "DELETE /shovels/vhost/$v/other/restart")
	}
	sites[0].want(201, "PUT /vhosts/$v-far")
	sites[0].want(201, "PUT /parameters/federation-upstream/$v/far", `{"value":{"uri":"amqp:///$v-far"}}`)
	sites[0].want(201, "PUT /policies/$v/p", `{"pattern":"^amq.topic$","apply-to":"exchanges","definition":{"federation-upstream":"far"}}`)
	for _, s := range sites {
		s.comesToShow("/federation-links/$v", `[{"exchange":"amq.topic","status":"running"}]`)
		link := decode[[]struct{ ID, Node string }](s.want(200, "GET /federation-links/$v"))[0]
		s.want(204, "DELETE /federation-links/vhost/$v/"+link.ID+"/"+link.Node+"/restart")
	}
}
