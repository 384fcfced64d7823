package plproxy_test

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/plproxy"
)

var arguments = []plproxy.Argument{{Name: "key"}, {Name: "list", Element: &plproxy.Type{}}, {}}

func TestArgumentsAreFoundOnlyOutsideQuotesAndComments(t *testing.T) {
	body, err := plproxy.Parse(`cluster 'it''s'; select KEY, t.key, "key", 'key', e'\'key', $a$ key $a$, keys, /* key */ $3 -- key
		, list;`, arguments)
	if err != nil {
		t.Fatal(err)
	}
	const want = `select $1, t.key, "key", 'key', e'\'key', $a$ key $a$, keys, $3 , $2`
	if got := body.Select.SQL(plproxy.Parameter); got != want || body.Place.Constant != "it's" {
		t.Errorf("got %s in cluster %s, want %s", got, body.Place.Constant, want)
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for _, c := range []struct {
		body, message  string
		line, position int
	}{
		{"CLUSTER 'é';\n RUN ANY;", `at or near "ANY": expected "ON"`, 2, 19},
		{"CLUSTER 'a';\n\nSELECT $4;", "no argument $4", 3, 22},
		{"CLUSTER 'a'; SPLIT key;", "not an array", 1, 20},
		{"CONNECT 'a' 'password=secret';", `at or near "'":`, 1, 13},
	} {
		_, err := plproxy.Parse(c.body, arguments)
		if err == nil || !strings.Contains(err.Message, c.message) || err.Line != c.line || err.Position != c.position {
			t.Errorf("%q gave %#v, want %q at line %d, character %d", c.body, err, c.message, c.line, c.position)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"CLUSTER 'a'; RUN ON hashtext(key);", "connect f ( $1 ); target s . t; split all;", "CONNECT key; SPLIT list;",
		"CLUSTER c(key); RUN ON 12; SELECT(E'\\'', $x$;$x$, \"a;\", '*/ /*/' /* ; */) -- ;\n;", "/* /* */ CLUSTER 'é'; RUN ON ALL; /*", "SELECT '",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		body, err := plproxy.Parse(text, arguments)
		if err != nil {
			if err.Line < 1 || err.Line > 1+strings.Count(text, "\n") || err.Position < 1 || err.Position > 1+utf8.RuneCountInString(text) {
				t.Fatalf("%v is at line %d, character %d", err, err.Line, err.Position)
			}
			return
		}
		if body.Select != nil { // what is sent on reads the same again
			sql := body.Select.SQL(func(i int) string { return " " + plproxy.Parameter(i) + " " })
			again, err := plproxy.Parse("CLUSTER 'a'; "+sql+" ;", arguments)
			if err != nil || !reflect.DeepEqual(again.Select.Arguments, body.Select.Arguments) {
				t.Fatalf("%q became %q, which gives %v", text, sql, err)
			}
		}
		checkGuard(t, text, body)
	})
}

// checkGuard requires that PL/Proxy reads a guarded body as it does the body, and that PostgreSQL sees only the refusal.
func checkGuard(t *testing.T, text string, body plproxy.Body) {
	guarded := plproxy.Guard(text)
	if again := plproxy.Guard(guarded); again != guarded {
		t.Fatalf("%q was guarded twice: %q", text, again)
	}
	if _, open := plproxy.Parse(text+"\n;", arguments); open != nil { // its last comment has an end
		if same, err := plproxy.Parse(guarded, arguments); err != nil || !reflect.DeepEqual(same, body) {
			t.Fatalf("%q reads differently: %v", guarded, err)
		}
	}
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		return
	}
	scanned, err := pg.Scan(guarded)
	if err != nil || scanned.Tokens[0].Token != pg.Token_C_COMMENT || guarded[scanned.Tokens[0].End:] != " BEGIN PERFORM shunt_plproxy.refuse(); END" {
		t.Fatalf("PostgreSQL sees more of %q than the refusal: %v", guarded, err)
	}
}
