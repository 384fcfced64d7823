package reshape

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
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A sweep makes the databases agree with the layout that home has committed. It need not know how the changes
// before it ended, or how far they got, and it is safe to repeat. It runs under the keeper's lock.
type sweep struct {
	*change
	debts
	relations map[mapping.Name]*mapping.Relation
}

// debts is what the ledger says of the changes that have ended.
type debts struct {
	Layout    *mapping.Layout
	Moves     []int64
	Untidy    []string
	Sequences []sequenceCopy
	Number    int64 // the last that any change has taken
}

const debtsSQL = `
	SELECT jsonb_build_object('layout', shunt.layout(), 'moves', jsonb_agg(id), 'untidy', jsonb_path_query_array(jsonb_agg(untidy), '$[*][*]'),
		'sequences', (SELECT jsonb_agg(h) FROM shunt.handover h), 'number', (SELECT last_value FROM shunt.change_number))
	FROM shunt.move WHERE ended HAVING count(*) > 0`

// Tidy sweeps up after the changes whose routers have died, hung or failed to, until ctx ends.
func Tidy(ctx context.Context, w *watch.Watcher, log zerolog.Logger) {
	const interval, retryInterval = 100 * time.Millisecond, time.Second
	for pause := interval; sleep(ctx, pause) == nil; {
		snapshot := w.Snapshot()
		untidy := slices.DeleteFunc(slices.Clone(w.Untidy()), func(name string) bool { return isDown(snapshot, name) })
		if pause = interval; len(untidy) == 0 {
			continue
		}
		if err := tidy(ctx, w, log); err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg("cannot yet tidy after a change of the layout")
			pause = retryInterval
		}
	}
}

func isDown(snapshot *mapping.Snapshot, target string) bool {
	for db, t := range snapshot.Targets {
		if t.Name == target {
			return !snapshot.Up.Has(db)
		}
	}
	return false
}

func tidy(ctx context.Context, w *watch.Watcher, log zerolog.Logger) (err error) {
	c := &change{watcher: w, warn: func(report *pgconn.PgError) { log.Warn().Msg(report.Message) }}
	defer func() { _, _ = w.Refresh(ctx) }() // so that Untidy is up to date; it keeps trying
	if c.ledger, err = dialKeeper(ctx, w); err != nil {
		return err
	}
	defer c.ledger.close()
	if free, err := ask[bool](ctx, c.ledger, "SELECT to_jsonb(pg_try_advisory_lock(shunt.keeper_lock()))"); !free {
		return err
	}
	if err := c.ledger.keeper.Script(ctx, keeperSettings); err != nil {
		return err
	}
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	c.ledger.beat(work, abort)
	if err := c.endMoves(work, false); err != nil {
		return err
	}
	if c.snapshot, err = w.Refresh(work); err != nil { // its targets are then those of the layout
		return err
	}
	failures, err := c.sweep(work, func(name string) bool { return !isDown(c.snapshot, name) })
	if err = errors.Join(append(slices.Collect(maps.Values(failures)), err)...); err == nil {
		log.Info().Msg("tidied after a change of the layout")
	}
	return err
}

func (c *change) endMoves(ctx context.Context, own bool) error {
	var spared uint32
	if c.home != nil {
		spared = c.home.Conn.PID()
	}
	return c.ledger.exec(ctx, "SELECT shunt.end_moves($1, $2)", query.JSON(own), query.JSON(spared))
}

// sweepEarlier tidies what other changes have left. This one may go on unless it needs a target on which that fails.
func (c *change) sweepEarlier(ctx context.Context) (err error) {
	if err := c.endMoves(ctx, false); err != nil {
		return err
	}
	c.unswept, err = c.sweep(ctx, func(string) bool { return true })
	return err
}

func (c *change) sweepOwn(ctx context.Context) error {
	if err := c.endMoves(ctx, true); err != nil {
		return err
	}
	failures, err := c.sweep(ctx, func(name string) bool { return slices.Contains(c.reached(), name) })
	return errors.Join(append(slices.Collect(maps.Values(failures)), err)...)
}

// sweep tidies those of the untidy databases that are chosen, all at once, and returns the failures by database.
func (c *change) sweep(ctx context.Context, chosen func(string) bool) (map[string]error, error) {
	owed, err := ask[debts](ctx, c.ledger, debtsSQL)
	if err != nil || owed.Layout == nil {
		return nil, err
	}
	s := &sweep{change: c, debts: owed}
	if s.relations, err = owed.Layout.Relations(); err != nil {
		return nil, err
	}
	var all sync.WaitGroup
	var mu sync.Mutex
	failures := map[string]error{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(owed.Untidy))) {
		if !chosen(name) {
			continue
		}
		all.Go(func() {
			if err := s.database(ctx, name); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[name] = err
			}
		})
	}
	all.Wait()
	return failures, nil
}

func (s *sweep) database(ctx context.Context, name string) (err error) {
	if name == link.Home {
		s.ledger.turn.Lock()
		err = s.dropConnections(ctx, s.ledger.keeper)
		s.ledger.turn.Unlock()
	} else if _, unknown := s.config(name); unknown == nil { // a target that has been removed is no longer the routers' concern
		err = s.target(ctx, name)
	}
	if err != nil {
		return err
	}
	return s.ledger.exec(ctx, "SELECT shunt.forget_leftovers($1)", name)
}

// dropConnections ends what is left of the changes' sessions in a database, and so their locks and slots, and drops their publications.
func (s *sweep) dropConnections(ctx context.Context, in *link.Link) error {
	names := make([]string, len(s.Moves))
	for i, id := range s.Moves {
		names[i] = s.connectionName(id)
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
		if err := sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	script, err := link.Value[string](ctx, in,
		"SELECT to_jsonb(string_agg(format('DROP PUBLICATION %I', pubname), ';')) FROM pg_publication WHERE starts_with(pubname, $1)", s.publicationPrefix())
	if err != nil {
		return err
	}
	return in.Script(ctx, script)
}

func (s *sweep) target(ctx context.Context, name string) error {
	t, err := s.dial(ctx, name, 0)
	if err != nil {
		return err
	}
	defer housekeeping.Disconnect(t.Conn)
	if !t.installed {
		return nil
	}
	if err := s.dropConnections(ctx, t.Link); err != nil {
		return err
	}
	// First comes what statements are waiting for.
	for _, step := range []func(context.Context, *site) error{s.restoreSequences, s.deleteStrays, s.emptyLeftovers, s.proveKeys} {
		if err := step(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// visit runs a transaction on a target, after any that a change has left open there, and unless a later change has come.
func (s *sweep) visit(ctx context.Context, t *site, work func() error) error {
	err := t.Script(ctx, "BEGIN READ WRITE")
	if err == nil {
		err = t.Exec(ctx, "SELECT shunt.begin_visit($1, $2)", s.Layout.RouterID, query.JSON(s.Number))
	}
	if err == nil {
		err = work()
	}
	if err != nil {
		_ = t.Script(ctx, "ROLLBACK") // a connection that this fails on is closed, to the same effect
		return err
	}
	return t.Script(ctx, "COMMIT")
}

func (s *sweep) restoreSequences(ctx context.Context, t *site) error {
	for _, was := range s.Sequences {
		if was.Target != t.Name {
			continue
		}
		if err := s.visit(ctx, t, func() error { return was.restore(ctx, t.Link) }); err != nil {
			return err
		}
	}
	return nil
}

// deleteStrays deletes from the shares that go on serving the rows that belong elsewhere.
func (s *sweep) deleteStrays(ctx context.Context, t *site) error {
	var names []mapping.Name
	var tables, deletions []string
	for _, stray := range s.Layout.Strays {
		r, here := s.relations[stray.Name], s.Layout.Targets[t.Name]
		var condition string
		switch {
		case stray.Target != t.Name:
			continue
		case stray.LoadedBy != "":
			condition = "xmin = " + quote.Literal(stray.LoadedBy)
		case r != nil && r.Key != "" && r.Targets().Has(here):
			condition = fmt.Sprintf("%s <> %d", r.Distribution.TargetSQL(r.Key), here)
		default:
			continue
		}
		if err := s.requireSchema(t, stray.Schema); err != nil {
			return err
		}
		table := definition.RelationID(stray.Name).SQL()
		names, tables, deletions = append(names, stray.Name), append(tables, table), append(deletions, "DELETE FROM ONLY "+table+" WHERE "+condition)
	}
	if names == nil {
		return nil
	}
	err := s.visit(ctx, t, func() error {
		if err := lockTables(ctx, t.Link, tables, "ROW EXCLUSIVE"); err != nil {
			return err
		}
		// DDL may have given the names other meanings before the locks were taken.
		if version, err := ask[int64](ctx, s.ledger, "SELECT shunt.layout_version()"); err != nil || version != s.Layout.Version {
			return errors.Join(err, sqlerr.New(pgerrcode.SerializationFailure, "definitions changed during the sweep", "Retry."))
		}
		if err := silence(ctx, t.Link, tables); err != nil {
			return err
		}
		return t.Script(ctx, strings.Join(deletions, ";\n"))
	})
	if err != nil {
		return err
	}
	return s.ledger.exec(ctx, "SELECT shunt.forget_strays($1, $2)", t.Name, query.JSON(names))
}

// emptyLeftovers empties the tables that no longer serve and that no user has asked to keep. They stay, with their fences.
// It gives way to whoever uses a table that they refer to, since the application would queue behind it.
func (s *sweep) emptyLeftovers(ctx context.Context, t *site) error {
	for start := time.Now(); ; {
		var left leftovers
		err := s.visit(ctx, t, func() (err error) {
			if left, err = s.findLeftovers(ctx, t, s.Layout); err != nil {
				return err
			}
			return t.Script(ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d;", minPatience.Milliseconds())+left.confirm()+left.deadKeys())
		})
		if err == nil {
			err = s.empty(ctx, t, left)
		}
		if err == nil || !blocked(err) || time.Since(start) > s.lockTimeout()+idleLimit/10 {
			return err
		}
		if _, err := s.oldestBlocker(ctx, t.Link, left.locks(), time.Since(start)); err != nil {
			return err
		}
		if err := sleep(ctx, 3*minPatience); err != nil {
			return err
		}
	}
}

func (s *sweep) proveKeys(ctx context.Context, t *site) error {
	violated, err := link.Value[[]string](ctx, t.Link, "SELECT shunt.prove_keys()")
	for _, key := range violated {
		s.warning(fmt.Sprintf("rows on %s violate foreign key %s, which is left NOT VALID there", t, key),
			"Make the referenced table's copies equal with shunt.refresh_copy, and validate the constraint there.")
	}
	return err
}
