// Package sweep makes the databases agree with the layout that home has committed, after a change has ended either way.
//
// It deletes the rows that the layout does not put where they are, and so both finishes a change and undoes one.
// It need not know how far the change got, and is safe to repeat. Only the journal's keeper sweeps.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/journal"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Sweeper sweeps as the keeper of a journal.
type Sweeper struct {
	Journal *journal.Journal
	// Config returns a target's housekeeping login, or nil if the target has been removed.
	Config func(target string) *pgconn.Config
	Waiter locks.Waiter
	Warn   link.Warn
}

// Failures holds, by database, what kept it from being swept.
type Failures map[string]error

// Err joins them. It is nil if there are none.
func (f Failures) Err() error { return errors.Join(slices.Collect(maps.Values(f))...) }

// A pass is the work of one Run.
type pass struct {
	*Sweeper
	*journal.Ended
	relations map[mapping.Name]*mapping.Relation
}

// Run sweeps, all at once, those of the databases with something left that are chosen.
func (s *Sweeper) Run(ctx context.Context, chosen func(database string) bool) (Failures, error) {
	ended, err := s.Journal.Ended(ctx)
	if err != nil || ended == nil {
		return nil, err
	}
	p := &pass{Sweeper: s, Ended: ended}
	if p.relations, err = ended.Layout.Relations(); err != nil {
		return nil, err
	}
	var all sync.WaitGroup
	var mu sync.Mutex
	failures := Failures{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(ended.Databases))) {
		if !chosen(name) {
			continue
		}
		all.Go(func() {
			if err := p.database(ctx, name); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[name] = err
			}
		})
	}
	all.Wait()
	return failures, nil
}

func (p *pass) database(ctx context.Context, name string) (err error) {
	if name == link.Home {
		err = p.Journal.With(func(home *link.Link) error { return p.dropConnections(ctx, home) })
	} else if config := p.Config(name); config != nil { // a target that has been removed is no longer the routers' concern
		err = p.target(ctx, name, config)
	}
	if err != nil {
		return err
	}
	return p.Journal.ForgetDatabase(ctx, name)
}

// dropConnections ends what is left of the changes' sessions in a database, and so their locks and slots, and drops their publications.
func (p *pass) dropConnections(ctx context.Context, in *link.Link) error {
	names := make([]string, len(p.Changes))
	for i, id := range p.Changes {
		names[i] = journal.ConnectionName(p.Layout.RouterID, id)
	}
	for {
		left, err := link.Value[int](ctx, in, `
			SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE datname = current_database() AND usename = session_user AND $1::jsonb ? application_name`, query.JSON(names))
		if err != nil {
			return err
		} else if left == 0 {
			break
		}
		if err := link.Sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	script, err := link.Value[string](ctx, in,
		"SELECT to_jsonb(string_agg(format('DROP PUBLICATION %I', pubname), ';')) FROM pg_publication WHERE starts_with(pubname, $1)",
		journal.PublicationPrefix(p.Layout.RouterID))
	if err != nil {
		return err
	}
	return in.Script(ctx, script)
}

func (p *pass) target(ctx context.Context, name string, config *pgconn.Config) error {
	t, err := site.Dial(ctx, name, config, site.Options{
		RouterID: p.Layout.RouterID, ConnectionName: journal.ConnectionName(p.Layout.RouterID, 0), LockTimeout: p.Waiter.Timeout(),
	})
	if err != nil {
		return err
	}
	defer t.Close()
	if !t.Installed {
		return nil
	}
	if err := p.dropConnections(ctx, t.Link); err != nil {
		return err
	}
	// Statements are waiting for the first two steps.
	for _, step := range []func(context.Context, *site.Site) error{p.restoreSequences, p.deleteStrays, p.emptyLeftovers, p.validateKeys} {
		if err := step(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// transact runs a transaction on a target, after any that a change has left open there, and unless a later change has come.
func (p *pass) transact(ctx context.Context, t *site.Site, work func() error) error {
	err := t.Begin(ctx, p.Number)
	if err == nil {
		err = work()
	}
	if err != nil {
		_ = t.Script(ctx, "ROLLBACK") // a connection that this fails on is closed, to the same effect
		return err
	}
	return t.Script(ctx, "COMMIT")
}

func (p *pass) restoreSequences(ctx context.Context, t *site.Site) error {
	for _, was := range p.Sequences {
		if was.Target != t.Name {
			continue
		}
		if err := p.transact(ctx, t, func() error { return was.Restore(ctx, t.Link) }); err != nil {
			return err
		}
	}
	return nil
}

// deleteStrays deletes from the shares that go on serving the rows that belong elsewhere.
func (p *pass) deleteStrays(ctx context.Context, t *site.Site) error {
	var names []mapping.Name
	var tables, deletions []string
	for _, stray := range p.Layout.Strays {
		r, here := p.relations[stray.Name], p.Layout.Targets[t.Name]
		var condition string
		switch {
		case stray.Target != t.Name:
			continue
		case stray.LoadedBy != "":
			condition = "xmin = " + quote.Literal(stray.LoadedBy)
		case r != nil && r.Key != "" && r.Targets().Has(here):
			condition = r.Distribution.MisplacedSQL(r.Key, here)
		default:
			continue
		}
		if err := t.RequireSchema(stray.Schema); err != nil {
			return err
		}
		table := definition.RelationID(stray.Name).SQL()
		names, tables = append(names, stray.Name), append(tables, table)
		deletions = append(deletions, "DELETE FROM ONLY "+table+" WHERE "+condition)
	}
	if names == nil {
		return nil
	}
	err := p.transact(ctx, t, func() error {
		if err := locks.Tables(ctx, t.Link, tables, "ROW EXCLUSIVE"); err != nil {
			return err
		}
		// DDL may have given the names other meanings before the locks were taken.
		if version, err := p.Journal.LayoutVersion(ctx); err != nil || version != p.Layout.Version {
			return errors.Join(err, sqlerr.New(pgerrcode.SerializationFailure, "definitions changed during the sweep", "Retry."))
		}
		if err := carry.SuppressTriggers(ctx, t.Link, tables); err != nil {
			return err
		}
		return t.Script(ctx, strings.Join(deletions, ";\n"))
	})
	if err != nil {
		return err
	}
	return p.Journal.ForgetStrays(ctx, t.Name, names)
}

// validateKeys validates the foreign keys that an online move has added as NOT VALID.
func (p *pass) validateKeys(ctx context.Context, t *site.Site) error {
	violated, err := link.Value[[]string](ctx, t.Link, "SELECT shunt.prove_keys()")
	for _, key := range violated {
		p.Warn.Say(fmt.Sprintf("rows on %s violate foreign key %s, which is left NOT VALID there", t, key),
			"Make the referenced table's copies equal with shunt.refresh_copy, and validate the constraint there.")
	}
	return err
}
