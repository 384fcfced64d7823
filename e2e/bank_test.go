package e2e

import (
	"errors"
	"flag"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

var bankRounds = flag.Int("bank.rounds", 1, "how often the bank's test kills each router, each target and home")

func TestTheBankSurvivesCrashes(t *testing.T) {
	c := routertest.StartCluster(t, "bank", 2, fixtures.Options{})
	routers := []*routerProcess{startRouterProcess(t, c), startRouterProcess(t, c)}
	pgtest.Must(t, c.EnableRouting(t.Context(), routers[0].url))
	b := openBank(t, routers, 3, 2)
	defer b.stop()
	for range *bankRounds {
		for _, router := range routers {
			b.awaitBusiness(100, 30)
			router.kill()
			b.awaitBusiness(100, 30) // the other router must free the rows that it left locked
			router.start(t)
		}
		for _, db := range c.Databases() {
			b.awaitBusiness(100, 30)
			pgtest.Must(t, errors.Join(db.Server.Stop(), db.Server.Resume(t.Context())))
		}
	}
	b.awaitBusiness(100, 30)
	b.stop()
	b.checkBooks(c, pgtest.Connect(t, routers[0].url))
	t.Logf("%d of %d transfers acknowledged, %d in doubt; %d audits", b.committed.Load(), b.lastID.Load(), int(b.lastID.Load())-len(b.present), b.audited.Load())
}
