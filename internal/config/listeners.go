package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	keyOldHTTPIsTLS    = "management.listener.ssl"
	keyMetricsListener = "prometheus.tcp.listener"
)

// listenerSettings are the keys that together decide the addresses.
type listenerSettings struct {
	amqp, amqpTLS []string
	// management.listener, oldHTTP here, is an older spelling of the two before it.
	http, httpTLS, oldHTTP endpoint
	oldHTTPIsTLS           bool
	metrics, metricsTLS    endpoint
}

// An endpoint is an address in two keys. Empty means that the file lacks the key.
type endpoint struct{ ip, port string }

func (e endpoint) isSet() bool { return e != endpoint{} }

// addr stays on loopback only if the file says nothing: as in RabbitMQ, a port
// alone means every interface.
func (e endpoint) addr(defaultPort string) string {
	if !e.isSet() {
		e.ip = "127.0.0.1"
	}
	return net.JoinHostPort(e.ip, cmp.Or(e.port, defaultPort))
}

func listenerKeys() []keyGroup {
	return []keyGroup{
		row(refuseAllButNone, "listeners.{tcp,ssl}", prefixAMQPTLS, prefixOldHTTPTLS),
		row(amqpListener(func(s *listenerSettings) *[]string { return &s.amqp }), "listeners.tcp.*"),
		row(amqpListener(func(s *listenerSettings) *[]string { return &s.amqpTLS }), "listeners.ssl.*"),
		row(field(parseBool, func(c *Config) *bool { return &c.ProxyProtocol }), "proxy_protocol"),
		row(only("false", ignore("Kancil speaks TLS 1.2 and later")), "ssl_allow_poodle_attack"),

		row(ipOrPort(func(s *listenerSettings) *endpoint { return &s.http }), "management.tcp.{ip,port}"),
		row(ipOrPort(func(s *listenerSettings) *endpoint { return &s.httpTLS }), "management.ssl.{ip,port}"),
		row(ipOrPort(func(s *listenerSettings) *endpoint { return &s.oldHTTP }), "management.listener.{ip,port}"),
		row(setting(setOldHTTPIsTLS), keyOldHTTPIsTLS),
		row(field(parsePathPrefix, func(c *Config) *string { return &c.HTTPPathPrefix }), "management.path_prefix"),
		row(field(parseSessionTimeout, func(c *Config) *time.Duration { return &c.HTTPSessionTimeout }), "management.login_session_timeout"),
		row(header("Content-Security-Policy"), "management.csp.policy"),
		row(header("Strict-Transport-Security"), "management.hsts.policy"),
		row(header("X-Content-Type-Options"), "management.headers.content_type_options"),
		row(header("X-Xss-Protection"), "management.headers.xss_protection"),
		row(header("X-Frame-Options"), "management.headers.frame_options"),

		row(ipOrPort(func(s *listenerSettings) *endpoint { return &s.metrics }), "prometheus.tcp.{ip,port}"),
		row(ipOrPort(func(s *listenerSettings) *endpoint { return &s.metricsTLS }), "prometheus.ssl.{ip,port}"),
		row(setting(setMetricsListener), keyMetricsListener),
		row(field(parseBool, func(c *Config) *bool { return &c.MetricsPerObject }), "prometheus.return_per_object_metrics"),
		row(field(parseBool, func(c *Config) *bool { return &c.MetricsAuth }), "prometheus.authentication.enabled"),
	}
}

func amqpListener(list func(*listenerSettings) *[]string) handler {
	return setting(func(l *loader, value string) error {
		addr, err := parseListener(value)
		if err != nil {
			return err
		}
		s := &l.listeners
		if !strings.HasSuffix(addr, ":0") && slices.Contains(slices.Concat(s.amqp, s.amqpTLS), addr) {
			return errors.New("another listener has this address; remove one of them")
		}
		*list(s) = append(*list(s), addr)
		return nil
	})
}

func ipOrPort(of func(*listenerSettings) *endpoint) handler {
	return expanded(func(l *loader, e entry) error {
		if strings.HasSuffix(e.key, ".port") {
			if _, err := strconv.ParseUint(e.value, 10, 16); err != nil {
				return errors.New("give a port from 0 to 65535")
			}
			of(&l.listeners).port = e.value
			return nil
		}
		if _, err := netip.ParseAddr(e.value); err != nil {
			return errors.New("give an IP address, such as 127.0.0.1, 0.0.0.0 or ::1")
		}
		of(&l.listeners).ip = e.value
		return nil
	})
}

func setOldHTTPIsTLS(l *loader, value string) (err error) {
	l.listeners.oldHTTPIsTLS, err = parseBool(value)
	return err
}

func setMetricsListener(l *loader, value string) error {
	if l.config.MetricsAddrs = nil; value == "none" {
		return nil
	}
	addr, err := parseListener(value)
	l.config.MetricsAddrs = []string{addr}
	return err
}

var pathPrefixSyntax = regexp.MustCompile(`^[\w/.~-]*$`)

func parsePathPrefix(value string) (string, error) {
	if !pathPrefixSyntax.MatchString(value) {
		return "", errors.New("give a path of letters, digits and - _ . ~ /, such as /rabbitmq")
	}
	return strings.TrimSuffix(path.Clean("/"+value), "/"), nil
}

func parseSessionTimeout(value string) (time.Duration, error) {
	const yearMinutes = 365 * 24 * 60
	minutes, err := parseInteger(value, 1, yearMinutes, "minutes")
	return time.Duration(minutes) * time.Minute, err
}

func header(name string) handler {
	return setting(func(l *loader, value string) error {
		if strings.ContainsFunc(value, unicode.IsControl) {
			return errors.New("a header cannot hold control characters; remove them")
		}
		if l.config.HTTPHeaders == nil {
			l.config.HTTPHeaders = map[string]string{}
		}
		l.config.HTTPHeaders[name] = value
		return nil
	})
}

func (l *loader) resolveListeners() {
	l.resolveAMQPListeners()
	l.resolveHTTPListeners()
	l.resolveMetricsListeners()
}

func (l *loader) resolveAMQPListeners() {
	c, s := &l.config, &l.listeners
	if l.has("listeners.tcp") {
		c.AMQPAddrs = nil
		l.noticeUnder("listeners.tcp", "has no effect: listeners.tcp is none")
	} else if len(s.amqp) > 0 {
		c.AMQPAddrs = s.amqp
	}
	if l.has("listeners.ssl") {
		l.noticeUnder("listeners.ssl", "has no effect: listeners.ssl is none")
	} else {
		c.AMQPTLSAddrs = s.amqpTLS
	}
	if len(c.AMQPTLSAddrs) > 0 {
		c.AMQPTLS = l.resolveTLS(prefixAMQPTLS, l.keysUnder("listeners.ssl")[0])
		return
	}
	l.noticeUnder(prefixAMQPTLS, "has no effect: there is no TLS listener, such as listeners.ssl.default = 5671")
	if len(c.AMQPAddrs) == 0 {
		l.fail("listeners.tcp", errors.New("no AMQP listener is left, and Kancil needs at least one; add listeners.ssl.default = 5671"))
	}
}

// resolveHTTPListeners drops the plain default once the file has a listener of
// its own, as RabbitMQ does.
func (l *loader) resolveHTTPListeners() {
	c, s := &l.config, &l.listeners
	var plain []string
	if s.http.isSet() {
		plain = append(plain, s.http.addr("15672"))
	}
	tlsLines := l.keysUnder(prefixHTTPTLS)
	switch {
	case s.oldHTTPIsTLS && len(tlsLines) > 0:
		l.fail(keyOldHTTPIsTLS, errors.New("management.ssl sets up TLS too; keep only that"))
	case s.oldHTTPIsTLS:
		c.HTTPTLSAddrs, c.HTTPTLS = []string{s.oldHTTP.addr("15672")}, l.resolveTLS(prefixOldHTTPTLS, keyOldHTTPIsTLS)
	case len(tlsLines) > 0:
		c.HTTPTLSAddrs, c.HTTPTLS = []string{s.httpTLS.addr("15671")}, l.resolveTLS(prefixHTTPTLS, tlsLines[0])
	}
	if !s.oldHTTPIsTLS {
		l.noticeUnder(prefixOldHTTPTLS, "has no effect: "+keyOldHTTPIsTLS+" is not true")
		if s.oldHTTP.isSet() {
			plain = slices.Compact(append(plain, s.oldHTTP.addr("15672")))
		}
	}
	if len(plain)+len(c.HTTPTLSAddrs) > 0 {
		c.HTTPAddrs = plain
	}
}

func (l *loader) resolveMetricsListeners() {
	c, s := &l.config, &l.listeners
	if l.has(keyMetricsListener) {
		l.noticeIfSet("prometheus.tcp.ip", "has no effect: "+keyMetricsListener+" takes precedence")
		l.noticeIfSet("prometheus.tcp.port", "has no effect: "+keyMetricsListener+" takes precedence")
	} else {
		c.MetricsAddrs = []string{s.metrics.addr("15692")}
	}
	if tlsLines := l.keysUnder(prefixMetricsTLS); len(tlsLines) > 0 {
		c.MetricsTLSAddrs, c.MetricsTLS = []string{s.metricsTLS.addr("15691")}, l.resolveTLS(prefixMetricsTLS, tlsLines[0])
	}
}
