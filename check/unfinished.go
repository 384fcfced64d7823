package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/quote"
)

// grace is how long a router that is running takes to finish what another has left.
const grace = 2 * time.Second

// checkUnfinished reports the prepared transactions and untidy changes that are still there after the grace.
func (c *checker) checkUnfinished(ctx context.Context) error {
	lasting, err := c.unfinished(ctx)
	for deadline := time.Now().Add(grace); err == nil && len(lasting) > 0 && time.Now().Before(deadline); {
		time.Sleep(grace / 20)
		var now []Finding
		now, err = c.unfinished(ctx)
		lasting = slices.DeleteFunc(lasting, func(f Finding) bool { return !slices.Contains(now, f) })
	}
	c.findings = append(c.findings, lasting...)
	return err
}

func (c *checker) unfinished(ctx context.Context) (findings []Finding, err error) {
	untidy, err := link.Value[[]string](ctx, c.home.Link, "SELECT shunt.transit() -> 'untidy'")
	if err != nil {
		return nil, err
	}
	for _, database := range slices.Compact(slices.Sorted(slices.Values(untidy))) {
		findings = append(findings, Finding{Untidy, database, "",
			"a change of the layout has stopped, and may have left rows or a publication on " + database,
			"Start a router. It tidies as soon as that database answers, and logs what keeps it from doing so."})
	}
	links := []*link.Link{c.home.Link}
	for _, name := range slices.Sorted(maps.Keys(c.targets)) {
		links = append(links, c.targets[name].Link)
	}
	for _, l := range links {
		// A target that has gone since it answered is reported by the checks that follow.
		names, _ := link.Value[[]string](ctx, l, "SELECT jsonb_agg(gid ORDER BY gid) FROM pg_prepared_xacts WHERE database = current_database()")
		for _, name := range names {
			remedy := fmt.Sprintf("No router of this home prepared it. Have its owner finish it, or %s run COMMIT PREPARED or ROLLBACK PREPARED %s.",
				l.Where(), quote.Literal(name))
			if strings.HasPrefix(name, "pgshunt "+c.Layout.RouterID+" ") {
				remedy = "Start a router, which commits it or rolls it back as home has decided. If one is running, its log says why it cannot."
			}
			problem := fmt.Sprintf("transaction %q is prepared %s, and holds its locks", name, l.Where())
			findings = append(findings, Finding{InDoubt, l.Name, name, problem, remedy})
		}
	}
	return findings, nil
}
