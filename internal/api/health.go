package api

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
)

// A verdict starts the answer of every health check.
type verdict struct {
	Status string `json:"status" enum:"ok,failed"`
	Reason string `json:"reason,omitempty"`
}

var healthy = verdict{Status: "ok"}

func failed(reason string) verdict { return verdict{"failed", reason} }

func (v verdict) passed() bool { return v == healthy }

// check answers 200 or 503, with the findings either way.
func check[T interface{ passed() bool }](examine func(*call) (T, error)) endpoint {
	return endpoint{
		response: reflect.TypeFor[T](),
		statuses: []int{http.StatusOK, http.StatusServiceUnavailable},
		serve: func(c *call) error {
			switch findings, err := examine(c); {
			case err != nil:
				return err
			case findings.passed():
				return reply(c, http.StatusOK, findings, nil)
			default:
				return reply(c, http.StatusServiceUnavailable, findings, nil)
			}
		},
	}
}

// checkStorage stands for each of RabbitMQ's checks of a part. The API listens
// only once all are running, and only storage can fail afterwards.
func (c *call) checkStorage() (verdict, error) {
	select {
	case <-c.broker.Failed():
		return failed("the broker's storage failed; see its log"), nil
	default:
		return healthy, nil
	}
}

func (c *call) checkReady() (verdict, error) {
	if c.node != nil {
		if err := c.node.Ready(); err != nil {
			return failed(err.Error()), nil
		}
	}
	return c.checkStorage()
}

// checkDefinitions passes on a node that is drained, which still takes part.
func (c *call) checkDefinitions() (verdict, error) {
	if c.node != nil && !c.node.Leased() {
		return failed("this node's definitions may be out of date, since it is not in touch with a majority of a cluster"), nil
	}
	return c.checkStorage()
}

type quorumFindings struct {
	verdict
	Groups []string `json:"groups,omitempty" doc:"Those that would have no majority without this node."`
}

func (c *call) checkQuorum() (findings quorumFindings, err error) {
	if c.node != nil {
		if !c.node.Joined() {
			findings.verdict = failed("this node has not joined a cluster yet, so it cannot tell")
			return findings, nil
		}
		findings.Groups = c.node.Critical(c.options.Node)
	}
	if findings.verdict, err = c.checkStorage(); findings.Groups != nil {
		findings.verdict = failed("without this node there would be no majority for " + strings.Join(findings.Groups, ", "))
	}
	return findings, err
}

func (c *call) checkVHost() (verdict, error) {
	if err := c.inSession((*broker.Session).Sync); err != nil {
		return verdict{}, err
	}
	return c.checkStorage()
}

type alarmFindings struct {
	verdict
	Alarms []alarm `json:"alarms,omitempty"`
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource" enum:"disk"`
}

func alarmsOn(nodes ...clusterMember) alarmFindings {
	findings := alarmFindings{verdict: healthy}
	for _, n := range nodes {
		if n.DiskAlarm {
			findings.verdict = failed("publishers are blocked: the broker is " + broker.BlockedReason)
			findings.Alarms = append(findings.Alarms, alarm{n.Name, "disk"})
		}
	}
	return findings
}

func (c *call) checkAlarms() (alarmFindings, error) { return alarmsOn(c.members()...), nil }

func (c *call) checkLocalAlarms() (alarmFindings, error) {
	return alarmsOn(clusterMember{Name: c.options.Node, DiskAlarm: c.broker.DiskAlarm()}), nil
}

var noListener = failed("No active listener")

type portFindings struct {
	verdict
	Port    uint16   `json:"port,omitempty"`
	Missing uint16   `json:"missing,omitempty"`
	Ports   []uint16 `json:"ports,omitempty"`
}

func (c *call) checkPort() (portFindings, error) {
	port, err := strconv.ParseUint(c.path["port"], 10, 16)
	if err != nil {
		return portFindings{}, badRequest("Invalid port")
	}
	ports := each(c.options.Listeners, func(l Listener) uint16 { return c.listenerItem(l).Port })
	if !slices.Contains(ports, uint16(port)) {
		return portFindings{verdict: noListener, Missing: uint16(port), Ports: ports}, nil
	}
	return portFindings{verdict: healthy, Port: uint16(port)}, nil
}

type protocolFindings struct {
	verdict
	Missing   []string `json:"missing,omitempty"`
	Protocols []string `json:"protocols"`
}

var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0-9-1": "amqp", "amqp0_9_1": "amqp", "amqps": "amqp/ssl", "amqp/tls": "amqp/ssl",
	"ui": "http", "http_api": "http", "management": "http", "management_ui": "http", "prometheus": "http/prometheus",
}

func (c *call) checkProtocols() (protocolFindings, error) {
	protocols := each(c.options.Listeners, func(l Listener) string { return l.Protocol })
	slices.Sort(protocols)
	findings := protocolFindings{verdict: healthy, Protocols: slices.Compact(protocols)}
	for name := range strings.SplitSeq(strings.ToLower(c.path["protocol"]), ",") {
		if !slices.Contains(findings.Protocols, name) && !slices.Contains(findings.Protocols, protocolAliases[name]) {
			findings.verdict, findings.Missing = noListener, append(findings.Missing, name)
		}
	}
	return findings, nil
}

type certificateFindings struct {
	verdict
	Expired []expiringListener `json:"expired,omitempty"`
}

type expiringListener struct {
	listener
	ExpiresOn time.Time `json:"certificate_expires_on"`
}

var unitDays = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func (c *call) checkCertificates() (certificateFindings, error) {
	within, err := strconv.ParseUint(c.path["within"], 10, 16)
	days := unitDays[c.path["unit"]]
	if err != nil || days == 0 {
		return certificateFindings{}, badRequest("want a number, and then days, weeks, months or years")
	}
	findings, deadline := certificateFindings{verdict: healthy}, time.Now().AddDate(0, 0, int(within)*days)
	for _, l := range c.options.Listeners {
		if l.CertificateExpiry != nil && l.CertificateExpiry().Before(deadline) {
			findings.verdict = failed("Certificates expiring")
			findings.Expired = append(findings.Expired, expiringListener{c.listenerItem(l), l.CertificateExpiry().UTC()})
		}
	}
	return findings, nil
}
