package demo

import (
	"fmt"
	"io"
	"os/exec"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

var tour = []struct{ point, sql string }{
	{
		"A mapped schema: billing lives on t1.",
		"SELECT id, amount, due FROM billing.invoices WHERE NOT paid ORDER BY due, id LIMIT 5;",
	},
	{
		"A copied table: emp is on t1 and t2, dept only on t2, so their join runs on t2.",
		"EXPLAIN (ROUTING) SELECT e.name, d.name FROM scott.emp e JOIN scott.dept d USING (deptno);",
	},
	{
		"A distributed table: the key picks one target of three.",
		"EXPLAIN (ROUTING) SELECT count(*) FROM orders WHERE customer_id = 7;",
	},
	{
		"Without the key, each target sorts its rows and the router merges them.",
		"SELECT id, customer_id, placed_at FROM orders ORDER BY placed_at DESC, id LIMIT 5;",
	},
	{
		"A view that joins a mapped, a distributed and a copied table.",
		"SELECT region, sum(amount) FROM open_invoices GROUP BY region ORDER BY region;",
	},
	{
		"Where everything is.",
		"TABLE shunt.targets; TABLE shunt.mappings; SELECT * FROM shunt.partitions LIMIT 5;",
	},
}

func printTour(out io.Writer, c *cluster.Cluster, routerURL string) error {
	psql, err := psqlCommand()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe shop is ready. In another terminal, run:\n\n  %s '%s'\n\nThings to try:\n\n", psql, routerURL)
	for _, stop := range tour {
		fmt.Fprintf(out, "  -- %s\n  %s\n\n", stop.point, stop.sql)
	}
	fmt.Fprint(out, "The databases behind the router:\n\n")
	for _, db := range c.Databases() {
		fmt.Fprintf(out, "  %-4s  %s '%s'\n", db.Name, psql, db.URL)
	}
	fmt.Fprintln(out, "\nCtrl-C stops the demo and removes it all.")
	return nil
}

// psqlCommand returns what the user must type: some installations keep psql off PATH.
func psqlCommand() (string, error) {
	if _, err := exec.LookPath("psql"); err == nil {
		return "psql", nil
	}
	return fixtures.Binary("psql")
}
