package config

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

const guest = "guest"

var mechanisms = []string{"PLAIN", "AMQPLAIN", "EXTERNAL"}

// Permissions are the patterns of the names that a user may act on.
type Permissions struct{ Configure, Write, Read string }

// CertLogin says which part of a client's certificate is its user name.
type CertLogin struct {
	From CertField
	// For FromSubjectAlternativeName: the type, and which of that type, from 0.
	SANType  SANType
	SANIndex int
}

// A CertField is a value of ssl_cert_login_from.
type CertField string

// The parts of a certificate that can name a user.
const (
	FromDistinguishedName      CertField = "distinguished_name"
	FromCommonName             CertField = "common_name"
	FromSubjectAlternativeName CertField = "subject_alternative_name"
)

// A SANType is a value of ssl_cert_login_san_type.
type SANType string

// The types of subject alternative name that can name a user.
const (
	SANDNS       SANType = "dns"
	SANIP        SANType = "ip"
	SANEmail     SANType = "email"
	SANURI       SANType = "uri"
	SANOtherName SANType = "other_name"
)

var (
	certFields = []CertField{FromDistinguishedName, FromCommonName, FromSubjectAlternativeName}
	sanTypes   = []SANType{SANDNS, SANIP, SANEmail, SANURI, SANOtherName}
)

// accessSettings are the keys about logins that depend on others.
type accessSettings struct {
	mechanisms map[string]string // by key
	tags       []string
	validator  string
}

func accessKeys() []keyGroup {
	return []keyGroup{
		row(field(parseName, func(c *Config) *string { return &c.DefaultUser }), "default_user"),
		row(field(parseSecret, func(c *Config) *Secret { return &c.DefaultPass }), "default_pass"),
		row(field(parseName, func(c *Config) *string { return &c.DefaultVhost }), "default_vhost"),
		row(field(parsePattern, func(c *Config) *string { return &c.DefaultPermissions.Configure }), "default_permissions.configure"),
		row(field(parsePattern, func(c *Config) *string { return &c.DefaultPermissions.Write }), "default_permissions.write"),
		row(field(parsePattern, func(c *Config) *string { return &c.DefaultPermissions.Read }), "default_permissions.read"),
		row(expanded(addDefaultUserTag), "default_user_tags.*"),
		row(refuseAllButNone, "loopback_users"),
		row(expanded(setLoopbackUser), "loopback_users.*"),

		row(expanded(addMechanism), "auth_mechanisms.*"),
		row(anyOf([]string{"internal", "rabbit_auth_backend_internal"},
			refuse("Kancil cannot honour this security setting: its only backend is internal; remove the line to use the broker's own users")),
			"{auth_backends,http_dispatch.auth_backends}.*{,.authn,.authz}"),
		row(only("none", ignoreMechanism), "anonymous_login_user"),
		row(ignoreMechanism, "anonymous_login_pass"),
		row(field(parseCertField, func(c *Config) *CertField { return &c.CertLogin.From }), "ssl_cert_login_from"),
		row(field(parseSANType, func(c *Config) *SANType { return &c.CertLogin.SANType }), "ssl_cert_login_san_type"),
		row(field(parseCount, func(c *Config) *int { return &c.CertLogin.SANIndex }), "ssl_cert_login_san_index"),

		row(ignore("new passwords get bcrypt, which is stronger"), "password_hashing_module"),
		row(setting(setValidator), keyValidator),
		row(field(parseCount, func(c *Config) *int { return &c.PasswordRules.MinLength }), keyPasswordMinLength),
		row(field(parsePattern, func(c *Config) *string { return &c.PasswordRules.Regexp }), keyPasswordRegexp),
	}
}

var ignoreMechanism = ignore("that login mechanism is not offered; Kancil has PLAIN, AMQPLAIN and EXTERNAL")

func parseCertField(value string) (CertField, error) {
	if value == "subject_alt_name" {
		return FromSubjectAlternativeName, nil
	}
	return parseChoice(value, certFields...)
}

func parseSANType(value string) (SANType, error) { return parseChoice(value, sanTypes...) }

func parseCount(value string) (int, error) {
	n, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return 0, errors.New("give a whole number from 0 to 65535")
	}
	return int(n), nil
}

// chosenName returns what follows the first segment of a key.
func chosenName(key string) string {
	_, name, _ := strings.Cut(key, ".")
	return strings.ReplaceAll(name, `\.`, ".")
}

func addDefaultUserTag(l *loader, e entry) error {
	on, err := parseBool(e.value)
	if on {
		l.access.tags = append(l.access.tags, chosenName(e.key))
	}
	return err
}

// setLoopbackUser keeps guest unless the file frees it by name. In RabbitMQ,
// restricting another user frees guest, which nobody intends.
func setLoopbackUser(l *loader, e entry) error {
	restricted, err := parseBool(e.value)
	name := chosenName(e.key)
	l.config.LoopbackUsers = slices.DeleteFunc(l.config.LoopbackUsers, func(user string) bool { return user == name })
	if restricted {
		l.config.LoopbackUsers = append(l.config.LoopbackUsers, name)
	}
	return err
}

func addMechanism(l *loader, e entry) error {
	if e.value == "ANONYMOUS" || e.value == "RABBIT-CR-DEMO" {
		return ignoreMechanism(l, e)
	}
	if l.access.mechanisms == nil {
		l.access.mechanisms = map[string]string{}
	}
	mechanism, err := parseChoice(e.value, mechanisms...)
	l.access.mechanisms[e.key] = mechanism
	return err
}

func (l *loader) resolveAccess() {
	if len(l.keysUnder("default_user_tags")) > 0 {
		l.config.DefaultUserTags = l.access.tags
	}
	if l.has("loopback_users") {
		l.noticeUnder("loopback_users", "has no effect: loopback_users is none")
		l.config.LoopbackUsers = nil
	}
	if len(l.config.LoopbackUsers) == 0 {
		l.config.LoopbackUsers = nil
	}
	l.resolveMechanisms()
	l.resolvePasswordRules()
}

func (l *loader) resolveMechanisms() {
	lines := l.keysUnder("auth_mechanisms")
	if len(lines) == 0 {
		return
	}
	var offered []string
	for _, key := range slices.Sorted(maps.Keys(l.access.mechanisms)) { // RabbitMQ's order
		mechanism := l.access.mechanisms[key]
		if mechanism == "EXTERNAL" && !l.config.AMQPTLS.VerifyPeer {
			l.noticeIfSet(key, "lets nobody in: EXTERNAL needs a TLS listener with ssl_options.verify = verify_peer")
		}
		if !slices.Contains(offered, mechanism) {
			offered = append(offered, mechanism)
		}
	}
	if l.config.AuthMechanisms = offered; len(offered) == 0 {
		l.fail(lines[0], errors.New("no client could log in; add PLAIN, AMQPLAIN or EXTERNAL"))
	}
}

func (c Config) validateAccess() error {
	check := func(name string, parse func(string) (string, error), value string) error {
		_, err := parse(value)
		return inField(name, err)
	}
	errs := []error{
		check("DefaultUser", parseName, c.DefaultUser),
		check("DefaultVhost", parseName, c.DefaultVhost),
		check("DefaultPermissions.Configure", parsePattern, c.DefaultPermissions.Configure),
		check("DefaultPermissions.Write", parsePattern, c.DefaultPermissions.Write),
		check("DefaultPermissions.Read", parsePattern, c.DefaultPermissions.Read),
		check("PasswordRules.Regexp", parsePattern, c.PasswordRules.Regexp),
		checkChoice("CertLogin.From", c.CertLogin.From, certFields),
		checkChoice("CertLogin.SANType", c.CertLogin.SANType, sanTypes),
		checkField("CertLogin.SANIndex", c.CertLogin.SANIndex, 0, math.MaxInt),
	}
	if len(c.AuthMechanisms) == 0 {
		errs = append(errs, errors.New("the setting AuthMechanisms is empty; give PLAIN, AMQPLAIN or EXTERNAL"))
	}
	for _, mechanism := range c.AuthMechanisms {
		errs = append(errs, checkChoice("AuthMechanisms", mechanism, mechanisms))
	}
	return errors.Join(errs...)
}
