package config

import (
	"crypto/tls"
	"errors"
	"math"
	"slices"
	"strings"
)

// Each of these is followed by the same TLS keys.
const (
	prefixAMQPTLS    = "ssl_options"
	prefixHTTPTLS    = "management.ssl"
	prefixOldHTTPTLS = "management.listener.ssl_opts"
	prefixMetricsTLS = "prometheus.ssl"
	prefixClusterTLS = "cluster.ssl"
)

// TLS sets up a listener's TLS. The files are PEM.
type TLS struct {
	CertFile string
	// KeyFile is empty if the key is in CertFile.
	KeyFile string
	// KeyPassword opens an encrypted key.
	KeyPassword Secret
	// CACertFile has the authorities that clients are verified against, and any
	// intermediate certificates that CertFile lacks.
	CACertFile string
	// VerifyPeer asks clients for a certificate, and refuses one without unless
	// AllowNoPeerCert is set.
	VerifyPeer      bool
	AllowNoPeerCert bool
	// Depth bounds the intermediate certificates above a client's.
	Depth int
	// MinVersion and MaxVersion are crypto/tls's constants; 0 means 1.2 and 1.3.
	MinVersion, MaxVersion uint16
	// CipherSuites are those for TLS 1.2; nil means crypto/tls's choice.
	CipherSuites []uint16
	// NoResumption makes every connection do a full handshake.
	NoResumption bool
}

func defaultTLS() TLS { return TLS{Depth: 10} }

// tlsSettings are the keys under one prefix.
type tlsSettings struct {
	TLS
	versions []uint16
	suites13 []uint16
}

func (l *loader) tlsUnder(prefix string) *tlsSettings {
	if l.tls[prefix] == nil {
		l.tls[prefix] = &tlsSettings{TLS: defaultTLS()}
	}
	return l.tls[prefix]
}

func tlsKeys(prefix string) []keyGroup {
	option := func(set func(*tlsSettings, string) error) handler {
		return setting(func(l *loader, value string) error { return set(l.tlsUnder(prefix), value) })
	}
	file := func(of func(*tlsSettings) *string) handler {
		return setting(func(l *loader, value string) (err error) {
			*of(l.tlsUnder(prefix)), err = l.parsePath(value)
			return err
		})
	}
	member := func(add func(*tlsSettings, string) (offered bool, err error), reason string) handler {
		return expanded(func(l *loader, e entry) error {
			if offered, err := add(l.tlsUnder(prefix), e.value); offered || err != nil {
				return err
			}
			return ignore(reason)(l, e)
		})
	}
	return []keyGroup{
		row(file(func(s *tlsSettings) *string { return &s.CertFile }), prefix+".certfile"),
		row(file(func(s *tlsSettings) *string { return &s.KeyFile }), prefix+".keyfile"),
		row(file(func(s *tlsSettings) *string { return &s.CACertFile }), prefix+".cacertfile"),
		row(option((*tlsSettings).setPassword), prefix+".password"),
		row(option((*tlsSettings).setVerify), prefix+".verify"),
		row(option((*tlsSettings).setFailIfNoPeerCert), prefix+".fail_if_no_peer_cert"),
		row(option((*tlsSettings).setDepth), prefix+".depth"),
		row(option((*tlsSettings).setReuseSessions), prefix+".reuse_sessions"),
		row(member((*tlsSettings).addVersion, "Kancil speaks TLS 1.2 and later"), prefix+".versions.*"),
		row(member((*tlsSettings).addCipher, "Kancil does not offer this cipher suite"), prefix+".ciphers.*"),

		row(only("false", refuse("Kancil cannot honour this security setting: it reads no revocation lists; remove the line, and delete the user of a revoked certificate")),
			prefix+".crl_check"),
		row(refuse("Kancil cannot honour this security setting; use certfile, keyfile and cacertfile"),
			prefix+".{cert,cacerts.*,key.*,psk_identity}"),
		row(ignore("Kancil ranks cipher suites and curves itself, by their safety and by what the hardware speeds up"),
			prefix+".honor_{cipher,ecc}_order"),
		row(ignore("Kancil never renegotiates"), prefix+".{secure_renegotiate,client_renegotiation}"),
		row(ignore("Kancil offers no finite-field Diffie-Hellman"), prefix+".{dh,dhfile}"),
		row(ignore("Kancil reads no revocation lists"), prefix+".crl_sources.*{,.timeout,.path}"),
		row(ignoreInternal, prefix+".{log_level,log_alert,bypass_pem_cache}"),
	}
}

func (s *tlsSettings) setPassword(value string) (err error) {
	s.KeyPassword, err = parseSecret(value)
	return err
}

func (s *tlsSettings) setVerify(value string) error {
	_, err := parseChoice(value, "verify_peer", "verify_none")
	s.VerifyPeer = value == "verify_peer"
	return err
}

func (s *tlsSettings) setFailIfNoPeerCert(value string) error {
	fail, err := parseBool(value)
	s.AllowNoPeerCert = !fail
	return err
}

func (s *tlsSettings) setDepth(value string) error {
	depth, err := parseInteger(value, 0, math.MaxUint8, "intermediate certificates")
	s.Depth = int(depth)
	return err
}

func (s *tlsSettings) setReuseSessions(value string) error {
	reuse, err := parseBool(value)
	s.NoResumption = !reuse
	return err
}

func (s *tlsSettings) addVersion(value string) (offered bool, err error) {
	switch value {
	case "tlsv1.3":
		s.versions = append(s.versions, tls.VersionTLS13)
	case "tlsv1.2":
		s.versions = append(s.versions, tls.VersionTLS12)
	case "tlsv1.1", "tlsv1", "sslv3":
		return false, nil
	default:
		return false, errors.New("give tlsv1.2 or tlsv1.3")
	}
	return true, nil
}

// openSSLNames turns OpenSSL's name of a suite that crypto/tls holds to be
// secure into the standard name.
var openSSLNames = strings.NewReplacer(
	"ECDHE-ECDSA-", "TLS_ECDHE_ECDSA_WITH_", "ECDHE-RSA-", "TLS_ECDHE_RSA_WITH_",
	"AES128-GCM-", "AES_128_GCM_", "AES256-GCM-", "AES_256_GCM_", "AES128-", "AES_128_CBC_", "AES256-", "AES_256_CBC_",
	"CHACHA20-POLY1305", "CHACHA20_POLY1305_SHA256")

func (s *tlsSettings) addCipher(value string) (offered bool, err error) {
	name := openSSLNames.Replace(value)
	for _, suite := range tls.CipherSuites() {
		if suite.Name != name {
			continue
		}
		list := &s.CipherSuites
		if slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
			list = &s.suites13
		}
		if !slices.Contains(*list, suite.ID) {
			*list = append(*list, suite.ID)
		}
		return true, nil
	}
	return false, nil
}

// resolveTLS checks the keys under a prefix together. listenerKey is the line
// that asks for TLS.
func (l *loader) resolveTLS(prefix, listenerKey string) TLS {
	s := l.tlsUnder(prefix)
	if s.CertFile == "" {
		l.fail(listenerKey, errors.New("TLS needs a certificate; set "+prefix+".certfile and "+prefix+".keyfile"))
	}
	if s.VerifyPeer && s.CACertFile == "" {
		l.fail(prefix+".verify", errors.New("there is nothing to verify clients against; set "+prefix+".cacertfile"))
	}
	if key := prefix + ".fail_if_no_peer_cert"; l.has(key) && !s.AllowNoPeerCert && !s.VerifyPeer {
		l.fail(key, errors.New("clients are not asked for a certificate; set "+prefix+".verify = verify_peer, or remove the line"))
	}
	if lines := l.keysUnder(prefix + ".versions"); len(s.versions) > 0 {
		s.MinVersion, s.MaxVersion = slices.Min(s.versions), slices.Max(s.versions)
	} else if len(lines) > 0 {
		l.fail(lines[0], errors.New("no version is left that Kancil speaks; add tlsv1.2 or tlsv1.3"))
	}
	if lines := l.keysUnder(prefix + ".ciphers"); len(lines) > 0 {
		l.resolveCiphers(s, lines[0])
	}
	return s.TLS
}

// resolveCiphers sees to it that no unlisted suite is used. crypto/tls offers
// all of TLS 1.3's or none, so a list with only some turns that version off.
func (l *loader) resolveCiphers(s *tlsSettings, key string) {
	const (
		suites13Count = 3
		all13         = "TLS 1.3 needs all of TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384 and TLS_CHACHA20_POLY1305_SHA256"
	)
	wants12, wants13 := s.MinVersion != tls.VersionTLS13, s.MaxVersion != tls.VersionTLS12
	can12, can13 := wants12 && len(s.CipherSuites) > 0, wants13 && len(s.suites13) == suites13Count
	switch {
	case !can12 && !can13:
		l.fail(key, errors.New("these cipher suites leave no TLS version; TLS 1.2 needs one such as ECDHE-RSA-AES256-GCM-SHA384, and "+all13))
	case wants12 && !can12:
		s.MinVersion = tls.VersionTLS13
		l.noticeIfSet(key, "starts a list that turns TLS 1.2 off: it has no suite that Kancil offers for that version")
	case wants13 && !can13:
		s.MaxVersion = tls.VersionTLS12
		l.noticeIfSet(key, "starts a list that turns TLS 1.3 off: "+all13)
	}
}
