package ddl_test

import (
	"fmt"
	"slices"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
)

func parse(t *testing.T, sql string) *pg.Node {
	t.Helper()
	parsed, err := pg.Parse(sql)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Stmts[0].Stmt
}

// placed answers a question as if each name meant a placed table of schema s.
func placed(q ddl.Question) *ddl.Resolution {
	answer := &ddl.Resolution{}
	for _, object := range q.Names {
		name := mapping.Name{Schema: "s", Object: object[1 : len(object)-1]}
		answer.Relations = append(answer.Relations, ddl.Relation{Name: name, Table: name, Placed: true})
	}
	return answer
}

func TestReachAndLocks(t *testing.T) {
	for _, c := range []struct {
		sql   string
		reach ddl.Reach
		locks string
	}{
		{"CREATE TEMP TABLE a ()", ddl.Nothing, "[]"},
		{"COMMENT ON TABLE a IS ''", ddl.Nothing, "[]"},
		{"GRANT SELECT ON a TO PUBLIC", ddl.Anything, "[]"},
		{"CREATE OR REPLACE VIEW v AS SELECT", ddl.Anything, "[]"},
		{"CREATE INDEX ON ONLY a (x)", ddl.Named, "[{s.a SHARE true}]"},
		{"ALTER TABLE a VALIDATE CONSTRAINT k", ddl.Named, "[]"},
		{"ALTER TABLE a DROP x CASCADE", ddl.Anything, "[{s.a ACCESS EXCLUSIVE false}]"},
		{"ALTER TABLE a ADD FOREIGN KEY (x) REFERENCES b", ddl.Named, "[{s.a SHARE ROW EXCLUSIVE false} {s.b SHARE ROW EXCLUSIVE false}]"},
		{"DROP TRIGGER g ON a", ddl.Named, "[{s.a ACCESS EXCLUSIVE true}]"},
	} {
		d := ddl.ReadDefinition(parse(t, c.sql))
		if locks := fmt.Sprint(d.Locks(placed(d.Question))); d.Reach != c.reach || locks != c.locks {
			t.Errorf("%s has reach %d and locks %s, want %d and %s", c.sql, d.Reach, locks, c.reach, c.locks)
		}
	}
}

func TestMaintenanceNamesOnlyWhatATargetHas(t *testing.T) {
	for sql, want := range map[string][]string{
		"TRUNCATE ONLY a, b RESTART IDENTITY": {"TRUNCATE ONLY s.a"},
		"ANALYZE b, a (x)":                    {"ANALYZE s.a(x)"},
		"LOCK b":                              nil,
	} {
		m := ddl.ReadMaintenance(parse(t, sql))
		got, err := m.OnTarget(placed(m.Question), func(name mapping.Name) bool { return name.Object == "a" })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s became %q, want %q: %v", sql, got, want, err)
		}
	}
}
