package remote

import (
	"maps"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/charset"
)

func TestConninfoIsReadAsLibpqDoes(t *testing.T) {
	for text, want := range map[string]conninfo{
		"": {},
		` host = a  password='it\'s a \\' port=1`: {"host": "a", "password": `it's a \`, "port": "1"},
		`dbname=a\ b user='' dbname=c options=`:   {"dbname": "c", "user": "", "options": ""},
		"postgresql://u:p%40@[::1]:5,h/d%20b?sslmode=require&user=v": {
			"user": "v", "password": "p@", "host": "::1,h", "port": "5,", "dbname": "d b", "sslmode": "require",
		},
		"junk": nil, "host='open": nil, "postgres://h/%zz": nil,
	} {
		if got, err := parseConninfo(text); !maps.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q gave %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestRouteTakesNothingFromTheEnvironment(t *testing.T) {
	for name, value := range map[string]string{
		"PGHOST": "other", "PGPORT": "1", "PGDATABASE": "other", "PGPASSWORD": "the router's", "PGSSLMODE": "verify-full",
		"PGSSLCERT": "missing.crt", "PGSSLKEY": "missing.key", "PGSSLROOTCERT": "missing.crt", "PGTARGETSESSIONATTRS": "standby",
	} {
		t.Setenv(name, value)
	}
	config, err := pgconn.ParseConfig(conninfo{"host": "h", "port": "7", "dbname": "it's"}.route())
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != "h" || config.Port != 7 || config.Database != "it's" || config.Password == "the router's" ||
		!config.TLSConfig.InsecureSkipVerify || config.TLSConfig.Certificates != nil || config.ValidateConnect != nil {
		t.Errorf("got %+v", config)
	}
}

func TestArraysSplitAsTheyWereJoined(t *testing.T) {
	sjis := charset.For("SJIS", "UTF8") // in which 表 ends with a backslash, and マ with a brace
	element := rapid.OneOf(rapid.Just[[]byte](nil), rapid.Map(rapid.StringMatching(`NULL|[a"\\{},; 表マ]{0,4}`), func(s string) []byte {
		return append([]byte{}, sjis.Lossy(s)...)
	}))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(element, 1, 5).Draw(t, "elements")
		if got, err := splitArray(joinArray(want, ';', sjis), ';', sjis); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q and %v", got, err)
		}
	})
}
