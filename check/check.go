// Package check compares the databases with the layout, and says how to put right what differs.
//
// It changes nothing, needs no router, and may run while the application writes and rows move.
package check

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// lockTimeout bounds the wait for a table that DDL or a transaction in doubt has locked.
	lockTimeout = 5 * time.Second
	// attempts is how often a check begins again because the layout has changed under it.
	attempts = 3
)

// A checker is one pass over the databases.
type checker struct {
	home *definition.Catalog
	state
	relations map[mapping.Name]*mapping.Relation
	targets   map[string]*target // those that answer
	findings  []Finding
}

// state is what home says of the layout.
type state struct {
	Layout    mapping.Layout
	Conninfos map[string]string
	Transit   struct {
		Shifts int64
		Untidy []string
	}
}

const stateSQL = `
	SELECT jsonb_build_object('layout', shunt.layout(), 'transit', shunt.transit(),
	                          'conninfos', (SELECT jsonb_object_agg(name, conninfo) FROM shunt.target))`

// Run checks a home and its targets. It fails only if home cannot be read, or ctx ends.
func Run(ctx context.Context, config *pgconn.Config) (*Report, error) {
	home, err := dial(ctx, link.Home, config, "")
	if err != nil {
		return nil, err
	}
	defer home.Close()
	for attempt := 1; ; attempt++ {
		c := &checker{home: definition.NewCatalog(home.Link), targets: map[string]*target{}, findings: []Finding{}}
		if err := c.run(ctx); err != nil {
			return nil, err
		}
		now, err := link.Value[state](ctx, home.Link, stateSQL)
		switch {
		case err != nil:
			return nil, err
		case len(c.findings) == 0, now.Layout.Version == c.Layout.Version && now.Transit.Shifts == c.Transit.Shifts:
			return &Report{Targets: len(c.Conninfos), Tables: len(c.tables()), Findings: c.findings}, nil
		case attempt == attempts:
			return nil, sqlerr.New(pgerrcode.SerializationFailure, "the layout kept changing during the check",
				"Run it again when shunt.moves is empty.")
		}
	}
}

func (c *checker) run(ctx context.Context) (err error) {
	if c.state, err = link.Value[state](ctx, c.home.Link, stateSQL); err != nil {
		return err
	}
	if c.relations, err = c.Layout.Relations(); err != nil {
		return err
	}
	defer func() {
		for _, t := range c.targets {
			t.Close()
		}
	}()
	for _, step := range []func(context.Context) error{c.reachTargets, c.checkUnfinished, c.checkDefinitions, c.checkRows} {
		if err := cmp.Or(step(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) find(kind Kind, database, object, problem, remedy string) {
	c.findings = append(c.findings, Finding{kind, database, object, problem, remedy})
}

// fail reports something that could not be checked.
func (c *checker) fail(kind Kind, database, object string, cause error) {
	report := sqlerr.From(cause)
	c.find(kind, database, object, report.Message, cmp.Or(report.Hint, "Correct that, and run the check again."))
}

func (c *checker) tables() []mapping.Placement {
	tables := slices.DeleteFunc(slices.Clone(c.Layout.Placements), func(p mapping.Placement) bool {
		return p.Kind != mapping.Table || p.Targets(mapping.Current) == nil
	})
	slices.SortFunc(tables, func(p, q mapping.Placement) int { return strings.Compare(p.String(), q.String()) })
	return tables
}
