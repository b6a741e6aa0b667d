package listen

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/config"
)

// ErrNoCertificate means that a connection cannot use EXTERNAL.
var ErrNoCertificate = errors.New("the client has no verified certificate; connect over TLS with one, and set ssl_options.verify = verify_peer")

// LoginName returns the user name for the EXTERNAL mechanism. It is never empty.
func LoginName(conn net.Conn, login config.CertLogin) (string, error) {
	secure, ok := conn.(*TLSConn)
	if !ok {
		return "", ErrNoCertificate
	}
	chains := secure.ConnectionState().VerifiedChains
	if len(chains) == 0 {
		return "", ErrNoCertificate
	}
	return loginName(chains[0][0], login)
}

func loginName(cert *x509.Certificate, login config.CertLogin) (name string, err error) {
	part := string(login.From)
	switch login.From {
	case config.FromCommonName:
		name = commonName(cert)
	case config.FromSubjectAlternativeName:
		part = fmt.Sprintf("%s number %d of type %s", part, login.SANIndex, login.SANType)
		name, err = alternativeName(cert, login.SANType, login.SANIndex)
	default:
		name, err = DistinguishedName(cert.RawSubject)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s in the client's certificate; issue it anew: %w", part, err)
	}
	if name == "" {
		return "", fmt.Errorf("the client's certificate has no %s; issue one that has, or change ssl_cert_login_from", part)
	}
	return name, nil
}

// attributeNames are the ones that RabbitMQ spells out. It gives any other, the
// street among them, by number.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "TITLE", "2.5.4.42": "GIVENNAME", "2.5.4.43": "INITIALS",
	"2.5.4.44": "GENERATIONQUALIFIER", "2.5.4.65": "PSEUDONYM", "1.2.840.113549.1.9.1": "EMAILADDRESS",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// DistinguishedName formats a certificate's RawSubject or RawIssuer as RabbitMQ
// does, since its users are named so. pkix.Name reorders, and escapes less.
func DistinguishedName(der []byte) (string, error) {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(der, &sequence); err != nil {
		return "", err
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, attribute := range set {
			label := attribute.Type.String()
			if name, known := attributeNames[label]; known {
				label = name
			}
			value, ok := attribute.Value.(string)
			if !ok {
				return "", fmt.Errorf("its %s is not text", label)
			}
			attributes = append(attributes, label+"="+escapeAttribute(value))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}

func escapeAttribute(value string) string {
	var escaped []byte
	for i, c := range []byte(value) {
		switch {
		case c < ' ' || c >= '~':
			escaped = fmt.Appendf(escaped, `\%02X`, c)
		case strings.IndexByte(`"+,;<>\`, c) >= 0, c == '#' && i == 0, c == ' ' && (i == 0 || i == len(value)-1):
			escaped = append(escaped, '\\', c)
		default:
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// commonName joins all of them, as RabbitMQ does; pkix.Name keeps the last.
func commonName(cert *x509.Certificate) string {
	var names []string
	for _, attribute := range cert.Subject.Names {
		if name, ok := attribute.Value.(string); ok && attributeNames[attribute.Type.String()] == "CN" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

var (
	oidAlternativeNames = asn1.ObjectIdentifier{2, 5, 29, 17}
	// generalNameTags are from RFC 5280, section 4.2.1.6.
	generalNameTags = map[config.SANType]int{config.SANOtherName: 0, config.SANEmail: 1, config.SANDNS: 2, config.SANURI: 6, config.SANIP: 7}
)

// alternativeName reads the extension itself, because crypto/x509 drops other
// names and normalises URIs. It returns "" if there is no such name.
func alternativeName(cert *x509.Certificate, sanType config.SANType, index int) (string, error) {
	var names []asn1.RawValue
	for _, extension := range cert.Extensions {
		if extension.Id.Equal(oidAlternativeNames) {
			if _, err := asn1.Unmarshal(extension.Value, &names); err != nil {
				return "", err
			}
		}
	}
	tag, known := generalNameTags[sanType]
	names = slices.DeleteFunc(names, func(name asn1.RawValue) bool {
		// crypto/x509 holds to an authority's name constraints only what has the right form.
		return name.Class != asn1.ClassContextSpecific || name.Tag != tag || name.IsCompound != (sanType == config.SANOtherName)
	})
	if !known || index < 0 || index >= len(names) {
		return "", nil
	}
	switch name := names[index]; sanType {
	case config.SANIP:
		return net.IP(name.Bytes).String(), nil
	case config.SANOtherName:
		var other struct {
			Type  asn1.ObjectIdentifier
			Value string `asn1:"explicit,tag:0"`
		}
		_, err := asn1.UnmarshalWithParams(name.FullBytes, &other, "tag:0")
		return other.Value, err
	default:
		return string(name.Bytes), nil
	}
}
