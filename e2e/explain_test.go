package e2e

import (
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestPlainExplainShowsTheTargetsPlans(t *testing.T) {
	t.Parallel()
	conn := placeWarehouse(t, server.Config{}).Connect(t)
	for sql, words := range map[string][]string{
		"EXPLAIN SELECT * FROM big WHERE id = 1":                                 {"Relay to t", "On t", "Index Scan using big_pkey"},
		"EXPLAIN ANALYZE SELECT * FROM few":                                      {"Relay to t1", "actual time"},
		"EXPLAIN (COSTS off) SELECT kind, count(*) FROM big GROUP BY 1":          {"Finish at home", "On t1:", "On t2:", "Seq Scan on big\n"},
		"EXPLAIN ANALYZE SELECT name FROM big JOIN few ON big_id = id":           {"Ship from t1", "On t2:", "From t2:"},
		"EXPLAIN (FORMAT JSON) SELECT * FROM few":                                {`"Node Type": "Seq Scan"`},
		"EXPLAIN (ROUTING, FORMAT DOT) SELECT count(*) FROM big WHERE name > ''": {"digraph"},
	} {
		plan := strings.Join(pgtest.Rows(t, conn, sql), "\n")
		for _, word := range words {
			if !strings.Contains(plan, word) {
				t.Errorf("%s lacks %q:\n%s", sql, word, plan)
			}
		}
	}
	if plan := pgtest.Rows(t, conn, "EXPLAIN SELECT * FROM local"); len(plan) != 1 || !strings.HasPrefix(plan[0], "Seq Scan on local") {
		t.Errorf("home's plan did not come as it is: %q", plan)
	}
}
