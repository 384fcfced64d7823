package catalog

import (
	"strings"
	"testing"
)

func TestTracesOf(t *testing.T) {
	for _, c := range []struct {
		code, sets, reads string
		signs             Signs
	}{
		{"BEGIN UPDATE t\n SET n = 1; END", "", "", 0},
		{"BEGIN NULL; -- why\n SET LOCAL App.Who = 1; END", "app.who", "", SetsSettings},
		{"IF TG_OP = 'UPDATE' THEN SET timezone = 'UTC'; END IF", "", "", SetsSettings},
		{"SELECT set_config('app.a'::text, current_setting('app.b'), false)", "app.a", "app.b", SetsSettings | ReadsSettings},
		{"SELECT set_config('app.' || k, f(v), true)", "", "", SetsSettings | SetsUnnamed},
		{"SELECT set_config(k, v, false), set_config('a.b', v, true)", "a.b", "", SetsSettings | SetsUnnamed | KeepsUnnamed},
		{"EXECUTE format('SET LOCAL app.%I = 1', k)", "", "", SetsSettings | SetsUnnamed},
		{"EXECUTE 'SET app.' || k", "", "", SetsSettings | SetsUnnamed | KeepsUnnamed},
		{"EXECUTE 'SET ROLE ' || k", "", "", SetsSettings},
		{"SELECT pg_advisory_xact_lock(1)", "", "", 0},
		{"BEGIN ALTER SEQUENCE q RESTART; END", "", "", SetsSequences},
		{"BEGIN PERFORM SetVal('q', 1); COMMIT; END", "", "", SetsSequences | EndsTransactions},
		{"INSERT INTO log VALUES (nextval('q'), 'restart')", "", "", 0},
		{"SELECT pg_try_advisory_lock(1), setseed(0)", "", "", Holds | Seeds},
	} {
		got := TracesOf(c.code)
		if strings.Join(got.Sets, " ") != c.sets || strings.Join(got.Reads, " ") != c.reads || got.Signs != c.signs {
			t.Errorf("%s\ngave %+v, want %q, %q and %d", c.code, got, c.sets, c.reads, c.signs)
		}
	}
}
