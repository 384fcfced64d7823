package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// Each client leaves a new plan in the cache, and has a megabyte that shows if the plan keeps the client alive.
func TestCachedPlansKeepNothingOfTheirClients(t *testing.T) {
	t.Parallel()
	r := routertest.Shop(t)
	router := startRouterProcess(t, r.Cluster)
	pgtest.Exec(t, pgtest.Connect(t, router.url), "SELECT 1")
	before := router.usage(t)
	padding := "/*" + strings.Repeat(" ", 1<<20) + "*/"
	const rounds = 4
	shapes := []string{
		"SELECT id AS c%d FROM customers WHERE id = 1",
		"SELECT now() AS c%d FROM customers ORDER BY id LIMIT 1",
		"SELECT count(*) AS c%d FROM customers c JOIN orders o ON o.id = c.id",
		"UPDATE customers SET name = name WHERE id IN (1, 2, 3) RETURNING id AS c%d",
	}
	for i := range rounds * len(shapes) {
		conn, sql := pgtest.Connect(t, router.url), fmt.Sprintf(shapes[i%len(shapes)], i)
		_, err := conn.Prepare(t.Context(), "large", sql+padding, nil)
		pgtest.Must(t, err)
		pgtest.Exec(t, conn, strings.Replace(sql, " AS c", " AS d", 1))
		pgtest.Must(t, conn.Close(t.Context()))
	}
	pgtest.Eventually(t, "the clients' memory is freed", func() bool { return router.usage(t).Heap-before.Heap < (rounds-1)<<20 })
}
