package main

import (
	"context"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestEachTaskIsJudgedAlone(t *testing.T) {
	server := pgtest.Start(t, fixtures.Options{})
	reference, subject := pgtest.Database(t, server), pgtest.Database(t, server)
	pgtest.Exec(t, pgtest.Connect(t, reference), "CREATE TABLE t AS SELECT 0 AS pause, '' AS note, 1 AS n, 1 AS extra")
	pgtest.Exec(t, pgtest.Connect(t, subject), "CREATE TABLE t AS SELECT 60 AS pause, NULL AS note, 1::bigint AS n")
	e := &endpoint{urls: []string{subject}, reference: func(context.Context) (*endpoint, error) {
		return &endpoint{urls: []string{reference}}, nil
	}}
	defer e.disconnect(t.Context())

	measure := func(sql string) result {
		results := make([]result, 1)
		checked(time.Second, "BEGIN", sql, "COMMIT").interleave(t.Context(), []*endpoint{e}, results, 1, 2, 1)
		return results[0]
	}
	for _, test := range []struct{ sql, want string }{
		{"SELECT note FROM t", "WRONG"},
		{"SELECT n FROM t", "WRONG"},
		{"SELECT missing FROM t", "unchecked"},
		{"SELECT pg_sleep(pause) FROM t", "too slow"},
		{"SELECT extra FROM t", "refused"},
	} {
		if r := measure(test.sql); r.cell(latency) != test.want {
			t.Errorf("%s: got %s (%v), want %s", test.sql, r.cell(latency), r.err, test.want)
		}
	}
	if r := measure("SELECT count(*) FROM t"); r.err != nil || len(r.samples) != 2 {
		t.Errorf("a right answer after the failures gave %+v, want two samples", r)
	}
}
