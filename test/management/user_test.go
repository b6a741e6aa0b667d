package management

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestUsersAreMadeChangedAndDeleted(t *testing.T) {
	s := start(t)
	s.want(400, "PUT /users/$u", `{"password":"first"}`)
	s.want(201, "PUT /users/$u", `{"password":"first","tags":"management, custom"}`)
	s.shows("/users/$u", `{"name":"$u","tags":["management","custom"],"limits":{}}`)
	s.as(s.ownUser, "first").shows("/whoami", `{"name":"$u","tags":["management","custom"]}`)

	s.want(204, "PUT /users/$u", `{"password":"sécond","tags":["monitoring"]}`)
	s.as(s.ownUser, "first").want(401, "GET /whoami")
	s.as(s.ownUser, "sécond").shows("/whoami", `{"tags":["monitoring"]}`)

	s.want(400, "PUT /users/$u", `{"password":"a","password_hash":"YQ==","tags":""}`)
	s.want(400, "PUT /users/$u", `{"password_hash":"!","tags":""}`)
	s.want(204, "PUT /users/$u", `{"password_hash":"","tags":"management"}`)
	s.shows("/users/$u", `{"password_hash":""}`)
	s.as(s.ownUser, "").want(401, "GET /whoami")

	s.want(204, "DELETE /users/$u")
	s.want(404, "DELETE /users/$u")
	s.want(404, "GET /users/$u")
	s.want(404, "GET /users/$u/permissions")
}

func TestAPasswordHashCanBeCopiedToAnotherUser(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /users/$u", `{"password":"`+testPassword+`","tags":"management"}`)
	user := s.want(200, "GET /users/$u?columns=password_hash,hashing_algorithm,tags").body
	s.want(201, "PUT /users/$u-copy", strings.ReplaceAll(user, "$", `\u0024`)) // or a salt could read as $u
	s.as(s.ownUser+"-copy", testPassword).want(200, "GET /whoami")

	// What RabbitMQ made of the password "x".
	s.want(201, "PUT /users/$u-old", `{"password_hash":"6kpfiFRG0cVNlCb1LcqHfDlAuXrC0umoA1QlOGztwtqNmH0L","tags":"management"}`)
	s.as(s.ownUser+"-old", "x").want(200, "GET /whoami")

	s.want(204, "POST /users/bulk-delete", `{"users":["$u-copy","$u-missing","$u-old"]}`)
	s.want(404, "GET /users/$u-copy")
	s.want(404, "GET /users/$u-old")
}

func TestPermissionsAreSetListedAndCleared(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /users/$u", `{"password":"p","tags":""}`)
	s.shows("/users/without-permissions?page=1&name=$u", `{"items":[{"name":"$u"}]}`)
	s.want(201, "PUT /permissions/$v/$u", everything)
	s.want(204, "PUT /permissions/$v/$u", `{"configure":"","write":"^w","read":"^(?!secret)"}`)
	const permission = `{"user":"$u","vhost":"$v","configure":"","write":"^w","read":"^(?!secret)"}`
	s.shows("/permissions/$v/$u", permission)
	s.shows("/users/$u/permissions", "["+permission+"]")
	s.shows("/vhosts/$v/permissions?sort=user", `[{"user":"guest"},`+permission+"]")
	s.shows("/users/without-permissions?page=1&name=$u", `{"items":[]}`)

	s.want(400, "PUT /permissions/$v/$u", `{"configure":"(","write":"","read":""}`)
	s.want(400, "PUT /permissions/$v/$u", `{"read":""}`)
	s.want(400, "PUT /permissions/$v/$u-missing", everything)
	s.want(400, "PUT /permissions/$v-missing/$u", everything)
	s.want(204, "DELETE /permissions/$v/$u")
	s.want(404, "DELETE /permissions/$v/$u")
	s.want(404, "GET /permissions/$v/$u")
}

func TestPermissionsBindTheAPIAsTheyBindAMQP(t *testing.T) {
	s := start(t)
	user := s.addUser("administrator")
	s.want(201, "PUT /queues/$v/theirs")
	s.want(204, "PUT /permissions/$v/$u", `{"configure":"^mine","write":"^mine","read":"^mine"}`)
	user.want(201, "PUT /queues/$v/mine")
	user.want(401, "PUT /queues/$v/other")
	user.want(401, "PUT /exchanges/$v/other")
	user.want(401, "DELETE /queues/$v/theirs")
	user.want(401, "DELETE /queues/$v/theirs/contents")
	user.want(401, "POST /bindings/$v/e/amq.direct/q/mine")
	user.want(401, "POST /queues/$v/theirs/get", take(1, "ack_requeue_true"))
	user.want(400, "POST /exchanges/$v/amq.default/publish", message("theirs", "")).says("ACCESS_REFUSED")
	user.shows("/queues/$v/theirs", `{"messages":0}`)

	s.want(204, "DELETE /permissions/$v/$u")
	user.want(200, "GET /queues/$v/mine")
	user.want(401, "DELETE /queues/$v/mine")
}

func TestANarrowedPermissionActsOnAnOpenConnection(t *testing.T) {
	s := startKancil(t, "RabbitMQ caches a channel's permissions")
	s.want(201, "PUT /queues/$v/q")
	c := s.addUser("").connect()
	c.publish("", "q", "allowed")
	consumer := c.channel()
	deliveries := consumer.consume("q")
	must(t, receive(t, deliveries).Ack(false))

	s.want(204, "PUT /permissions/$v/$u", `{"configure":"","write":"","read":""}`)
	s.publish("amq.default", "q", "not for that consumer")
	if d := receive(t, deliveries); d.Body != nil {
		t.Fatalf("a consumer with no read permission got %q", d.Body)
	}
	c.wantPublishRefused("", "q")
	s.comesToShow("/queues/$v/q", `{"messages_ready":1,"consumers":0}`)
}

func TestAClearedPermissionClosesConnections(t *testing.T) {
	s := startKancil(t, "RabbitMQ leaves the connection open")
	user := s.addUser("")
	c := user.connect()
	s.want(204, "DELETE /permissions/$v/$u")
	c.wantClosed(amqp.ConnectionForced, "")
	_, err := user.dial()
	wantRefusal(t, err, amqp.NotAllowed, "refused for user")
}

func TestDeletingAUserClosesItsConnections(t *testing.T) {
	s := start(t)
	user := s.addUser("")
	c, other := user.connect(), s.connect()
	s.shows("/vhosts/$v/connections", "[{},{}]")
	s.want(204, "DELETE /users/$u")
	c.wantClosed(amqp.ConnectionForced, "")
	_, err := user.dial()
	wantRefusal(t, err, amqp.AccessRefused, "username or password")
	other.publish("amq.direct", "", "still open")
	s.want(201, "PUT /users/$u", `{"password":"p","tags":""}`)
	s.shows("/users/$u/permissions", "[]")
}

func TestTopicPermissionsTestRoutingKeys(t *testing.T) {
	s := start(t)
	s.want(201, "PUT /queues/$v/q")
	user := s.addUser("")
	const path = "/topic-permissions/$v/$u"
	s.want(404, "GET "+path)
	s.want(201, "PUT "+path, `{"exchange":"amq.topic","write":"^{username}\\.","read":"^public"}`)
	s.want(204, "PUT "+path, `{"exchange":"other","write":"","read":""}`)
	s.want(400, "PUT "+path+"-missing", `{"exchange":"other","write":"","read":""}`)
	s.want(204, "DELETE "+path+"/other")
	const permissions = `[{"user":"$u","vhost":"$v","exchange":"amq.topic","write":"^{username}\\.","read":"^public"}]`
	s.shows(path, permissions)
	s.shows("/users/$u/topic-permissions", permissions)
	s.shows("/vhosts/$v/topic-permissions", permissions)

	c := user.connect()
	c.publish("amq.topic", s.ownUser+".event", "allowed")
	c.publish("amq.direct", "anything", "allowed")
	must(t, c.QueueBind("q", "public.#", "amq.topic", false, nil))
	wantRefusal(t, c.channel().QueueBind("q", "#", "amq.topic", false, nil), amqp.AccessRefused, "access to topic '#'")
	c.wantPublishRefused("amq.topic", "other.event")

	s.want(204, "DELETE "+path)
	c.channel().publish("amq.topic", "other.event", "allowed")
}

func TestANewTopicPermissionActsOnAnOpenChannel(t *testing.T) {
	s := startKancil(t, "RabbitMQ caches a channel's permissions")
	c := s.addUser("").connect()
	c.publish("amq.topic", "key", "allowed")
	s.want(201, "PUT /topic-permissions/$v/$u", `{"exchange":"amq.topic","write":"^other","read":""}`)
	c.wantPublishRefused("amq.topic", "key")
}

func TestUserLimitsBoundConnectionsAndChannels(t *testing.T) {
	s := start(t)
	user := s.addUser("")
	s.shows("/user-limits/$u", "[]")
	s.want(204, "PUT /user-limits/$u/max-connections", `{"value":1}`)
	s.want(204, "PUT /user-limits/$u/max-channels", `{"value":1}`)
	s.want(400, "PUT /user-limits/$u/max-nonsense", `{"value":1}`)
	s.want(400, "PUT /user-limits/$u-missing/max-channels", `{"value":1}`)
	s.want(404, "GET /user-limits/$u-missing")
	s.shows("/user-limits/$u", `[{"user":"$u","value":{"max-connections":1,"max-channels":1}}]`)
	s.shows("/users/$u", `{"limits":{"max-connections":1,"max-channels":1}}`)

	c := user.connect()
	s.shows("/vhosts/$v/channels", "[{}]")
	_, err := user.dial()
	wantRefusal(t, err, amqp.NotAllowed, "connection limit (1) is reached")
	_, err = c.connection.Channel()
	wantRefusal(t, err, amqp.NotAllowed, "limit")

	s.want(204, "DELETE /user-limits/$u/max-connections")
	s.want(204, "DELETE /user-limits/$u/max-channels")
	s.shows("/user-limits/$u", "[]")
	user.connect()
	user.connect().channel()
}
