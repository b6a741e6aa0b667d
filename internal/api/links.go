package api

import (
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/link"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/transfer"
)

var (
	shovelList   = merged((*call).listShovels, shovelStatus.place)
	linkList     = merged(func(c *call) (linkListing, error) { return c.listFederationLinks(false) }, federationLink.place)
	downLinkList = merged(func(c *call) (linkListing, error) { return c.listFederationLinks(true) }, federationLink.place)
)

// linkFields are those that shovels and federation links share.
type linkFields struct {
	Node      string `json:"node"`
	VHost     string `json:"vhost"`
	Timestamp string `json:"timestamp" doc:"When its state last changed, in UTC."`
	MadeBy    string `json:"made_by,omitempty" doc:"The user whose rights it has here. Absent for the broker's owner."`
	Forwarded int64  `json:"forwarded" doc:"Messages, since it was last started."`
	Pending   int64  `json:"pending" doc:"Messages taken from the source and not yet acknowledged there."`
	Refused   int64  `json:"refused" doc:"Nacks from the destination. Each such message is sent again."`
}

func (c *call) linkFields(s link.Status) linkFields {
	return linkFields{c.options.Node, s.VHost, s.Since.UTC().Format(time.DateTime), s.MadeBy, s.Forwarded, s.Pending, s.Refused}
}

type shovelStatus struct {
	linkFields
	Name            string  `json:"name"`
	Type            string  `json:"type" enum:"dynamic"`
	State           string  `json:"state" enum:"starting,running,blocked,terminated"`
	Reason          string  `json:"reason,omitempty" doc:"Why it is blocked or terminated."`
	Remaining       *int64  `json:"remaining,omitempty" doc:"Messages until it deletes itself."`
	SrcURI          string  `json:"src_uri,omitempty"`
	SrcProtocol     string  `json:"src_protocol,omitempty"`
	SrcQueue        string  `json:"src_queue,omitempty"`
	SrcExchange     *string `json:"src_exchange,omitempty"`
	SrcExchangeKey  *string `json:"src_exchange_key,omitempty"`
	DestURI         string  `json:"dest_uri,omitempty"`
	DestProtocol    string  `json:"dest_protocol,omitempty"`
	DestQueue       string  `json:"dest_queue,omitempty"`
	DestExchange    *string `json:"dest_exchange,omitempty"`
	DestExchangeKey *string `json:"dest_exchange_key,omitempty"`
}

type federationLink struct {
	linkFields
	ID               string `json:"id"`
	Type             string `json:"type" enum:"exchange,queue"`
	Status           string `json:"status" enum:"starting,running,error"`
	Error            string `json:"error,omitempty" doc:"Why it is down, or held up."`
	Upstream         string `json:"upstream"`
	URI              string `json:"uri"`
	Exchange         string `json:"exchange,omitempty"`
	UpstreamExchange string `json:"upstream_exchange,omitempty"`
	Queue            string `json:"queue,omitempty"`
	UpstreamQueue    string `json:"upstream_queue,omitempty"`
	ConsumerTag      string `json:"consumer_tag,omitempty"`
}

func (s shovelStatus) place() place { return placeOf(s.VHost, s.Name) }

func (l federationLink) place() place { return placeOf(l.VHost, l.Exchange+l.Queue, l.Upstream, l.ID) }

type linkListing = listing[federationLink, federationLink]

// links returns the wanted ones among those that run on this node, in c.vhosts.
func (c *call) links(wanted func(link.Status) bool) ([]link.Status, error) {
	return inVHosts(c, keep(c.options.Links.Statuses(), wanted), func(s link.Status) string { return s.VHost })
}

// isShovel is narrowed by the name in the path, if there is one.
func (c *call) isShovel(s link.Status) bool {
	name, named := c.path["name"]
	return s.Kind == link.Shovel && (!named || s.Name == name)
}

func (c *call) listShovels() (listing[shovelStatus, shovelStatus], error) {
	all, err := c.links(c.isShovel)
	return itemsOf(each(all, func(s link.Status) shovelStatus {
		from, to, protocol := s.Source, s.Destination, "amqp091"
		if s.SourceURI == "" {
			protocol = ""
		}
		return shovelStatus{c.linkFields(s), s.Name, "dynamic", s.Word(), s.Problem, s.Remaining,
			s.SourceURI, protocol, from.Queue, from.Exchange, from.Key, s.DestinationURI, protocol, to.Queue, to.Exchange, to.Key}
	}), func(s shovelStatus) string { return s.Name }), err
}

func (c *call) showShovel() (shovelStatus, error) {
	l, err := c.listShovels()
	if err != nil || len(l.rows) == 0 {
		return shovelStatus{}, errNotFound
	}
	return l.rows[0], nil
}

func (c *call) deleteShovel() error {
	return c.remove(catalog.Parameter{VHost: c.path["vhost"], Component: linkspec.ShovelComponent, Name: c.path["name"]})
}

func (c *call) restartShovel() error { return c.restartLink(c.isShovel) }

func (c *call) isFederationLink(s link.Status) bool {
	return s.Kind != link.Shovel && s.ID == c.path["id"]
}

func (c *call) restartFederationLink() error { return c.restartLink(c.isFederationLink) }

// runsLink reports whether this node runs the path's shovel, or its federation link.
func (c *call) runsLink() bool {
	matches := c.isShovel
	if _, named := c.path["id"]; named {
		matches = c.isFederationLink
	}
	found, _ := c.links(matches) // a missing vhost has none
	return len(found) > 0
}

func (c *call) restartLink(matches func(link.Status) bool) error {
	if !c.options.Links.Restart(func(s link.Status) bool { return s.VHost == c.path["vhost"] && matches(s) }) {
		return errNotFound
	}
	return nil
}

func (c *call) listFederationLinks(onlyDown bool) (linkListing, error) {
	all, err := c.links(func(s link.Status) bool { return s.Kind != link.Shovel && (!onlyDown || s.State == transfer.Failed) })
	return itemsOf(each(all, func(s link.Status) federationLink {
		l := federationLink{linkFields: c.linkFields(s), ID: s.ID, Type: string(s.Kind), Status: s.Word(), Error: s.Problem,
			Upstream: s.Upstream, URI: s.SourceURI, ConsumerTag: s.ConsumerTag}
		if s.Kind == link.Exchange {
			l.Exchange, l.UpstreamExchange = s.Name, s.Remote
		} else {
			l.Queue, l.UpstreamQueue = s.Name, s.Remote
		}
		return l
	}), func(l federationLink) string { return l.Exchange + l.Queue }), err
}
