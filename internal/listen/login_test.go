package listen

import (
	"crypto/x509"
	"os"
	"testing"

	"github.com/kancilmq/kancil/internal/config"
)

func manyNames() *x509.Certificate {
	return must(parseCertificates(must(os.ReadFile("testdata/names.pem"))))[0]
}

func san(sanType config.SANType, index int) config.CertLogin {
	return config.CertLogin{From: config.FromSubjectAlternativeName, SANType: sanType, SANIndex: index}
}

// The names are those that RabbitMQ 4.2.5 takes from this certificate, except
// that it gives an IP address as raw bytes.
func TestLoginNamesMatchRabbitMQ(t *testing.T) {
	for login, want := range map[config.CertLogin]string{
		{From: config.FromDistinguishedName}: `CN=caf\C3\A9 \<1\>\;\"2\",CN=first,2.5.4.46=q,2.5.4.15=Private,` +
			`EMAILADDRESS=app@example.com,UID=u1,SERIALNUMBER=42,PSEUDONYM=deer,GENERATIONQUALIFIER=II,INITIALS=SK,` +
			`SN=Kancil,GIVENNAME=Sang,TITLE=Dr,OU=\#x=y\7E\ ,OU=a+OU=b,O=Acme\, Inc.,2.5.4.17=40111,2.5.4.9=Jalan 1,` +
			`L=Bandung,ST=Jawa,C=ID,DC=example,DC=com`,
		{From: config.FromCommonName}: `first,café <1>;"2"`,
		san(config.SANDNS, 0):         "a.example",
		san(config.SANDNS, 1):         "b.example",
		san(config.SANDNS, 2):         "",
		san(config.SANIP, 0):          "10.0.0.1",
		san(config.SANEmail, 0):       "app@example.com",
		san(config.SANURI, 0):         "SPIFFE://example/app",
		san(config.SANOtherName, 0):   "upn@example",
	} {
		if got, err := loginName(manyNames(), login); got != want || (err != nil) != (want == "") {
			t.Errorf("%v:\n got %s, %v\nwant %s", login, got, err, want)
		}
	}
}

func FuzzLoginName(f *testing.F) {
	f.Add(manyNames().Raw)
	f.Fuzz(func(t *testing.T, der []byte) {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return
		}
		for _, login := range []config.CertLogin{{}, {From: config.FromCommonName}, san(config.SANIP, 0), san(config.SANOtherName, 0)} {
			if name, err := loginName(cert, login); (name == "") != (err != nil) {
				t.Fatalf("%v: got %q, %v", login, name, err)
			}
		}
	})
}
