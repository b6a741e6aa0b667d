package api

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
)

type connectionBrief struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort uint16 `json:"peer_port"`
}

func hostAndPort(addr net.Addr) (string, uint16) {
	parsed, err := netip.ParseAddrPort(addr.String())
	if err != nil {
		return addr.String(), 0 // the PROXY protocol can name a Unix socket
	}
	return parsed.Addr().String(), parsed.Port()
}

func briefOf(info broker.ClientInfo) connectionBrief {
	host, port := hostAndPort(info.Peer)
	return connectionBrief{info.Name, host, port}
}

type connection struct {
	connectionBrief
	Host         string         `json:"host"`
	Port         uint16         `json:"port"`
	VHost        string         `json:"vhost"`
	User         string         `json:"user"`
	Node         string         `json:"node"`
	Type         string         `json:"type" enum:"network"`
	State        string         `json:"state" enum:"running,blocking,blocked" doc:"During an alarm it is blocking until it publishes, and then blocked."`
	Protocol     string         `json:"protocol"`
	Mechanism    string         `json:"auth_mechanism"`
	ConnectedAt  int64          `json:"connected_at" doc:"Unix milliseconds."`
	Heartbeat    int            `json:"timeout" doc:"The heartbeat's period in seconds."`
	FrameMax     int            `json:"frame_max"`
	ChannelMax   int            `json:"channel_max"`
	Channels     int            `json:"channels"`
	Properties   amqpjson.Table `json:"client_properties"`
	ProvidedName string         `json:"user_provided_name,omitempty"`
	traffic

	TLS          bool    `json:"ssl"`
	TLSVersion   *string `json:"ssl_protocol"`
	TLSCipher    *string `json:"ssl_cipher" doc:"The cipher suite, by its IANA name."`
	CertSubject  *string `json:"peer_cert_subject"`
	CertIssuer   *string `json:"peer_cert_issuer"`
	CertValidity *string `json:"peer_cert_validity"`
}

type connectionRow struct {
	*broker.Session
	info broker.ClientInfo
}

func (c *call) connectionItem(r *connectionRow) connection {
	info := &r.info
	item := connection{
		connectionBrief: briefOf(r.info), VHost: r.VHost().Name(), User: r.User().Name(), Node: c.options.Node,
		Type: "network", State: "running", Protocol: info.Protocol, Mechanism: info.Mechanism, ConnectedAt: info.ConnectedAt.UnixMilli(),
		Heartbeat: int(info.Heartbeat / time.Second), FrameMax: info.FrameMax, ChannelMax: info.ChannelMax, Channels: info.Channels,
		Properties: amqpjson.Table(info.Properties), traffic: readings{r.Meter.Read()}.traffic(c.history),
	}
	item.Host, item.Port = hostAndPort(info.Local)
	if info.Blocked {
		item.State = "blocked"
	} else if c.broker.Blocked() {
		item.State = "blocking"
	}
	item.ProvidedName = r.providedName()
	if secured := info.TLS; secured != nil {
		item.TLS, item.TLSCipher = true, new(tls.CipherSuiteName(secured.CipherSuite))
		item.TLSVersion = new(strings.Replace(tls.VersionName(secured.Version), "TLS ", "tlsv", 1))
		if len(secured.PeerCertificates) > 0 {
			cert := secured.PeerCertificates[0]
			item.CertSubject, item.CertIssuer = new(cert.Subject.String()), new(cert.Issuer.String())
			item.CertValidity = new(cert.NotBefore.UTC().Format(time.RFC3339) + " - " + cert.NotAfter.UTC().Format(time.RFC3339))
		}
	}
	return item
}

// mayWatch reports whether the user may see a connection and what it has open.
func (c *call) mayWatch(s *broker.Session) bool {
	return c.requireSelfOr(monitors, s.User().Name()) == nil
}

// connections returns those that the user may see, narrowed by whichever of a
// vhost, a user and a connection the path names.
func (c *call) connections() (rows []*connectionRow, err error) {
	if name, named := c.path["connection"]; named {
		row, err := c.findConnection(name)
		return []*connectionRow{row}, err
	}
	vhost, user := c.path["vhost"], c.path["user"]
	if vhost != "" {
		_, err = c.vhost()
	} else if user != "" {
		err = c.requireSelfOr(monitors, user)
	}
	for _, s := range c.broker.Connections() {
		if c.mayWatch(s) && (vhost == "" || vhost == s.VHost().Name()) && (user == "" || user == s.User().Name()) {
			rows = append(rows, &connectionRow{s, s.Client().Describe()})
		}
	}
	return rows, err
}

func (c *call) findConnection(name string) (*connectionRow, error) {
	for _, s := range c.broker.Connections() {
		if info := s.Client().Describe(); info.Name == name {
			return &connectionRow{s, info}, c.requireSelfOr(monitors, s.User().Name())
		}
	}
	return nil, errNotFound
}

// hasConnection reports whether the path's connection, or that of its channel, is to this node.
func (c *call) hasConnection() bool {
	row, _ := c.findConnection(c.connectionName())
	return row != nil
}

func (c *call) connectionName() string {
	if name, named := c.path["connection"]; named {
		return name
	}
	name, _, _ := strings.Cut(c.path["channel"], " (")
	return name
}

func (r *connectionRow) place() place { return placeOf(r.VHost().Name(), r.info.Name) }

func (r *connectionRow) providedName() string {
	if name, given := r.info.Properties.Get("connection_name"); given {
		return name.String()
	}
	return ""
}

func (c *call) listConnections() (l listing[*connectionRow, connection], err error) {
	l.name, l.item = func(r *connectionRow) string { return r.info.Name }, c.connectionItem
	l.alias = (*connectionRow).providedName
	l.rows, err = c.connections()
	return l, err
}

func (c *call) showConnection() (connection, error) {
	row, err := c.findConnection(c.path["connection"])
	if err != nil {
		return connection{}, err
	}
	return c.connectionItem(row), nil
}

// closeConnections closes the path's connection, or all that its user has to this node.
func (c *call) closeConnections() error {
	rows, err := c.connections()
	if err != nil {
		return err
	}
	owner, named := c.path["user"]
	if !named {
		owner = rows[0].User().Name()
	}
	if err := c.requireSelfOr(administrators, owner); err != nil {
		return err
	}
	for _, row := range rows {
		row.Disconnect(cmp.Or(c.request.Header.Get(reasonHeader), "Closed via management plugin"))
	}
	return nil
}

var closingInquiry = inquiry[nothing, nothing]{"close", func(c *call, _ nothing) (nothing, error) { return false, c.closeConnections() }}

func (c *call) closeConnectionsEverywhere() error {
	_, err := closingInquiry.askAll(c, false)
	return err
}
