package hba_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/pgshunt/pgshunt/login/hba"
)

const rules = `# TYPE DATABASE USER ADDRESS METHOD
local all all peer map=admins
host replication all all trust

host all mallory all reject # a comment with a " in it
hostssl shop ann,"bo b", "say ""hi""" 10.0.0.0/8 password
hostnossl shop all 10.1.2.3 255.255.0.0 md5
host sameuser all 192.168.1.9/24 \
  scram-sha-256
host "all","replication" "all","+ops",zoë ::1/128 md5
host all all fe80:: ffff:: password
host all all 127.0.0.1/32 trust
`

func load(t *testing.T, text string) (*hba.File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hba.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return hba.Load(path)
}

func TestMatch(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rules)
	if err != nil {
		t.Fatal(err)
	}
	clients := []struct {
		addr           string
		tls            bool
		database, role string
		want           hba.Method
	}{
		{"127.0.0.1", false, "shop", "ann", hba.Trust},
		{"::ffff:127.0.0.1", true, "shop", "ann", hba.Trust},
		{"127.0.0.1", false, "shop", "mallory", hba.Reject},
		{"10.9.9.9", true, "shop", "ann", hba.Password},
		{"10.9.9.9", true, "shop", "bo b", hba.Password},
		{"10.9.9.9", true, "shop", `say "hi"`, hba.Password},
		{"10.9.9.9", true, "shop", "Ann", ""},
		{"10.9.9.9", false, "shop", "ann", ""},
		{"10.1.9.9", false, "shop", "cy", hba.MD5},
		{"10.1.9.9", true, "shop", "cy", ""},
		{"192.168.1.1", false, "cy", "cy", hba.SCRAM},
		{"192.168.1.1", false, "shop", "cy", ""},
		{"::1", false, "all", "all", hba.MD5},
		{"::1", false, "replication", "+ops", hba.MD5},
		{"::1", false, "all", "zoë", hba.MD5},
		{"::1", false, "all", "ann", ""},
		{"::1", false, "shop", "all", ""},
		{"fe80::1%eth0", false, "shop", "ann", hba.Password},
		{"172.16.0.1", false, "replication", "ann", ""},
	}
	for name, text := range map[string]string{
		"clean":            rules,
		"BOM":              "\ufeff" + rules,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(rules, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(rules, "\n", "\r"),
		"tabs":             strings.ReplaceAll(rules, " all ", "\tall\t"),
		"no-break spaces":  strings.ReplaceAll(rules, " all ", "\u00a0all\u00a0"),
		"no final newline": strings.TrimSpace(rules),
		"Latin-1 comment":  "# caf\xe9\n" + rules,
	} {
		t.Run(name, func(t *testing.T) {
			file, err := load(t, text)
			if err != nil {
				t.Fatal(err)
			}
			for _, c := range clients {
				got, found := file.Match(hba.Client{Addr: netip.MustParseAddr(c.addr), TLS: c.tls, Database: c.database, Role: c.role})
				if got != c.want || found != (c.want != "") {
					t.Errorf("%+v: got %q, %t", c, got, found)
				}
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"hostgssenc all all all trust":          `connection type "hostgssenc"`,
		"HOST all all all trust":                `connection type "HOST"`,
		"include more.conf":                     "include is not supported",
		"host all all trust":                    "the line ends early",
		"host all all 10.0.0.0 255.0.0.0":       "the line ends before its method",
		"host samerole all all trust":           "samerole is not supported",
		"host all +ops all trust":               `the group "+ops"`,
		"host all ann,@names all trust":         `the file reference "@names"`,
		`host "/^a" all all trust`:              `the regular expression "/^a"`,
		`host all "ann all trust`:               "a double quote is not closed",
		"host all zo\xeb all reject":            "the text is not UTF-8",
		"host all all localhost trust":          `address "localhost"`,
		"host all all samenet trust":            `address "samenet"`,
		"host all all 10.0.0.0/33 trust":        `address "10.0.0.0/33"`,
		"host all all 10.0.0.1 trust":           `"trust" is not a mask for 10.0.0.1; for that one address, write 10.0.0.1/32`,
		"host all all 10.0.0.1 255.0.1.0 trust": `"255.0.1.0" is not a mask`,
		"host all all ::1 255.0.0.0 trust":      `"255.0.0.0" is not a mask`,
		"host all all all ldap":                 `method "ldap"`,
		"host all all all md5 clientcert=1":     `option "clientcert"`,
	} {
		_, err := load(t, "host all all \\\n all trust\n"+line)
		if err == nil || !strings.Contains(err.Error(), "hba.conf:3: "+want) {
			t.Errorf("%s: got %v, want line 3 and %q", line, err, want)
		}
	}
}

func TestFileWithoutHostLines(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "local all all peer\n"} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "no client could log in") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
