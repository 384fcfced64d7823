// Package check compares the databases with the layout, and says how to put right what differs.
//
// It changes nothing, needs no router, and may run while the application writes and rows move.
package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/quote"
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
	SELECT jsonb_build_object('layout', shunt.layout(), 'transit', shunt.transit(), 'conninfos', (SELECT jsonb_object_agg(name, conninfo) FROM shunt.target))`

type target struct {
	*definition.Catalog
	accepted []string
	// drifted holds the tables whose rows cannot be compared there.
	drifted map[mapping.Name]bool
}

// Run checks a home and its targets. It fails only if home cannot be read, or ctx ends.
func Run(ctx context.Context, config *pgconn.Config) (*Report, error) {
	home, err := dial(ctx, link.Home, config)
	if err != nil {
		return nil, err
	}
	defer housekeeping.Disconnect(home.Conn)
	for attempt := 1; ; attempt++ {
		c := &checker{home: definition.NewCatalog(home), targets: map[string]*target{}, findings: []Finding{}}
		if err := c.run(ctx); err != nil {
			return nil, err
		}
		now, err := link.Value[state](ctx, home, stateSQL)
		switch {
		case err != nil:
			return nil, err
		case len(c.findings) == 0, now.Layout.Version == c.Layout.Version && now.Transit.Shifts == c.Transit.Shifts:
			return &Report{Targets: len(c.Conninfos), Tables: len(c.tables()), Findings: c.findings}, nil
		case attempt == attempts:
			return nil, sqlerr.New(pgerrcode.SerializationFailure, "the layout kept changing during the check", "Run it again when shunt.moves is empty.")
		}
	}
}

func dial(ctx context.Context, name string, config *pgconn.Config) (*link.Link, error) {
	endpoint.Resolve(ctx, config)
	l, err := link.Dial(ctx, name, config, map[string]string{"application_name": "pgshunt check"})
	if err != nil {
		return nil, err
	}
	installed, err := installer.Installed(ctx, name, l.Conn)
	if err == nil && !installed {
		err = installer.ErrNotInstalled(name)
	}
	if err == nil {
		err = link.Configure(ctx, l, lockTimeout)
	}
	if err != nil {
		housekeeping.Disconnect(l.Conn)
		return nil, err
	}
	return l, nil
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
			housekeeping.Disconnect(t.Conn)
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

// serving returns the targets of an object that answer and accept it.
func (c *checker) serving(p mapping.Placement) (targets []*target) {
	for _, name := range slices.Sorted(slices.Values(p.Targets(mapping.Current))) {
		if t := c.targets[name]; t != nil && slices.Contains(t.accepted, p.Schema) {
			targets = append(targets, t)
		}
	}
	return targets
}

// reachTargets waits for all at once, since several may be down.
func (c *checker) reachTargets(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(c.Conninfos))
	reached, failures := make([]*target, len(names)), make([]error, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() error {
			reached[i], failures[i] = c.reach(ctx, name)
			return ctx.Err()
		})
	}
	err := group.Wait()
	for i, name := range names {
		switch {
		case failures[i] == nil:
			c.targets[name] = reached[i]
			c.checkAcceptance(reached[i])
		case sqlerr.From(failures[i]).Code == pgerrcode.SQLClientUnableToEstablishSQLConnection:
			c.find(Unreachable, name, "", sqlerr.From(failures[i]).Message, "Start its server, or give it its new address with shunt.alter_target.")
		default:
			c.fail(Unusable, name, "", failures[i])
		}
	}
	return err
}

func (c *checker) reach(ctx context.Context, name string) (*target, error) {
	config, err := pgconn.ParseConfig(c.Conninfos[name])
	if err != nil {
		return nil, mapping.ErrUnreachable(name, err)
	}
	l, err := dial(ctx, name, config)
	if err != nil {
		return nil, err
	}
	t := &target{Catalog: definition.NewCatalog(l), drifted: map[mapping.Name]bool{}}
	t.accepted, err = link.Value[[]string](ctx, l, "SELECT jsonb_agg(object_owner) FROM shunt.accepted_mappings WHERE router_id = $1", c.Layout.RouterID)
	if err != nil {
		housekeeping.Disconnect(l.Conn)
	}
	return t, err
}

func (c *checker) checkAcceptance(t *target) {
	var needed []string
	for _, p := range c.Layout.Placements {
		if slices.Contains(p.Targets(mapping.Current), t.Name) {
			needed = append(needed, p.Schema)
		}
	}
	for _, rule := range c.Layout.Rules {
		if rule.Target == t.Name {
			needed = append(needed, rule.Schema)
		}
	}
	for _, schema := range slices.Compact(slices.Sorted(slices.Values(needed))) {
		if !slices.Contains(t.accepted, schema) {
			c.fail(NotAccepted, t.Name, schema, mapping.ErrNotAccepted(schema, t.Name, c.Layout.RouterID))
		}
	}
}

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
		findings = append(findings, Finding{Untidy, database, "", "a change of the layout has stopped, and may have left rows or a publication on " + database,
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
			remedy := fmt.Sprintf("No router of this home prepared it. Have its owner finish it, or %s run COMMIT PREPARED or ROLLBACK PREPARED %s.", l.Where(), quote.Literal(name))
			if strings.HasPrefix(name, "pgshunt "+c.Layout.RouterID+" ") {
				remedy = "Start a router, which commits it or rolls it back as home has decided. If one is running, its log says why it cannot."
			}
			findings = append(findings, Finding{InDoubt, l.Name, name, fmt.Sprintf("transaction %q is prepared %s, and holds its locks", name, l.Where()), remedy})
		}
	}
	return findings, nil
}
