package parser

import (
	"strings"
	"testing"
)

func TestRedacted(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a,\n\tb FROM t WHERE id = 7 AND c = $1;":                    "SELECT a, b FROM t WHERE id = ? AND c = $1",
		"/* s3cret /* s3cret */ */ SELECT/*s3cret*/1 -- s3cret":             "SELECT ?",
		`SELECT 's3''cret' a, E's3\'cret' b, $x$s3cret$x$ c, U&'s3cret' d`:  "SELECT ? a, ? b, ? c, ? d",
		"SELECT b'01' a, x'5e' b, n's3cret' c, 'now' d, 's3'\n'cret' e":     "SELECT ? a, ? b, ? c, ? d, ? e",
		"SELECT 0x5e a, 1_000 b, .5e3 c, 2147483648 d, true e, f IS TRUE":   "SELECT ? a, ? b, ? c, ? d, ? e, f IS TRUE",
		`SELECT "a 'b'", "é" FROM t1`:                                       `SELECT "a 'b'", "é" FROM t1`,
		"SELECT * FROM t WHERE id IN (1,2, 3, 4)":                           "SELECT * FROM t WHERE id IN (?, ...)",
		"INSERT INTO t VALUES (1, f(2)), (3, f(4)),(5, f(6)), (7, DEFAULT)": "INSERT INTO t VALUES (?, f(?)), ..., (?, DEFAULT)",
		"UPDATE t SET a = b WHERE c = 1":                                    "UPDATE t SET a = b WHERE c = ?",
		"ALTER ROLE ann PASSWORD 's3cret' VALID UNTIL '2030-01-01'":         "ALTER ROLE ann PASSWORD ? VALID UNTIL ?",
		"CALL shunt.add_target('t1', 'host=a password=s3cret')":             "CALL shunt.add_target(?, ...)",
		"DO $$ BEGIN PERFORM 's3cret'; END $$":                              "DO ?",
		"SET app.token = s3cret":                                            "SET app.token = ...",
		`set local app.token TO "s3cret"`:                                   "set local app.token TO ...",
		"ALTER ROLE ann SET app.token TO s3cret":                            "ALTER ROLE ann SET app.token TO ...",
		"CREATE INDEX ON t USING x (a) WITH (key = s3cret)":                 "CREATE INDEX ON t USING x (a) WITH (key = ...",
		"ALTER TABLE a RENAME TO b":                                         "ALTER TABLE a RENAME TO b",
		"SELECT \xff":                                                       "SELECT \uFFFD",
		"INSERT INTO t VALUES (0, 'a')" + strings.Repeat(", (1, 'b')", 1e5): "INSERT INTO t VALUES (?, ...), ...",
	} {
		var s Shape
		if err := s.Scan([]byte(text), true); err != nil {
			t.Fatal(err)
		}
		if got := s.Redacted(); got != want {
			t.Errorf("%.100s\n got %.100s\nwant %s", text, got, want)
		}
	}
}

func TestRedactedWithoutStandardStrings(t *testing.T) {
	var s Shape
	if err := s.Scan([]byte(`SELECT 'a\' s3cret' x`), false); err != nil {
		t.Fatal(err)
	}
	if got := s.Redacted(); got != "SELECT ? x" {
		t.Errorf("got %s", got)
	}
}
