package definition

import "testing"

func TestSameSQL(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"SELECT (a AND b) AND c", "SELECT a AND b AND c", true},
		{"SELECT (ARRAY['x', 'y'])::text[]", "SELECT ARRAY['x'::text, 'y'::text]", true},
		{"CREATE VIEW v AS SELECT t.a FROM s.t", "CREATE VIEW v AS SELECT a FROM s.t", true},
		{"CREATE VIEW v AS SELECT t.a FROM t, u", "CREATE VIEW v AS SELECT u.a FROM t, u", false},
		{"SELECT (a OR b) AND c", "SELECT a OR b AND c", false},
		{"not SQL", "nor this", false},
	} {
		if got := sameSQL(c.a, c.b); got != c.same {
			t.Errorf("%s\n%s\ngot %t", c.a, c.b, got)
		}
	}
}
