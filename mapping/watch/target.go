package watch

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
)

// A watchedTarget keeps a watcher's knowledge of one target up to date.
// A target whose name or conninfo changes gets a new one.
type watchedTarget struct {
	mapping.Target
	watcher  *Watcher
	db       mapping.Database
	conninfo string
	routerID string
	monitor  *monitor
	lender   *lender
	ctx      context.Context // ends when it is no longer watched
	stop     context.CancelFunc

	// Owned by the monitor's goroutine.
	installed bool
	catalogs  fingerprint

	// Written by the monitor's goroutine under the watcher's mutex. They outlast an outage.
	tried   bool
	format  int // zero without the shunt schema
	schemas []string
	objects []string
}

// IdentitiesSQL lists a target's objects that belong to an extension, or to one of the schemas in a JSON array.
const IdentitiesSQL = "SELECT shunt.identities($1)"

type targetState struct {
	Format       int
	Schemas      []string
	Transactions string
}

func (t *watchedTarget) read(ctx context.Context, conn *pgconn.PgConn, thorough bool) error {
	state, err := t.readState(ctx, conn)
	if err != nil {
		return err
	}
	var redefined bool
	if state.Format == installer.Format {
		if redefined, err = t.catalogs.changed(ctx, conn, state.Transactions, thorough); err != nil {
			return err
		}
	}
	reaccepted := !slices.Equal(state.Schemas, t.schemas) || state.Format != t.format
	if !reaccepted && !redefined {
		return nil
	}
	var objects []string
	if len(state.Schemas) > 0 {
		objects, err = query.Value[[]string](ctx, conn, IdentitiesSQL, query.JSON(state.Schemas))
		if err != nil {
			t.catalogs = newObjectFingerprint()
			return err
		}
	}
	if reaccepted || !slices.Equal(objects, t.objects) {
		t.watcher.update(func(s *mapping.Snapshot) {
			t.format, t.schemas, t.objects = state.Format, state.Schemas, objects
			t.watcher.mergeTargets(s)
		})
	}
	return nil
}

// readState finds that a target without the shunt schema, or with another format of it, accepts nothing.
func (t *watchedTarget) readState(ctx context.Context, conn *pgconn.PgConn) (state targetState, err error) {
	if !t.installed {
		if state.Format, err = installer.StoredFormat(ctx, conn); state.Format != installer.Format {
			return state, err
		}
	}
	state, err = quickValue[targetState](ctx, conn, `
		SELECT jsonb_build_object('format', (SELECT format FROM shunt.installation),
		                          'schemas', jsonb_agg(schema_name ORDER BY schema_name), 'transactions', pg_current_snapshot())
		FROM shunt.acceptance WHERE router_id = $1`, t.routerID)
	if sqlErr, ok := errors.AsType[*pgconn.PgError](err); ok && sqlErr.Code == pgerrcode.UndefinedTable {
		err = nil
	}
	if t.installed = state.Format == installer.Format; !t.installed {
		state.Schemas = nil
	}
	return state, err
}

func (t *watchedTarget) report(err error) {
	w := t.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.targets[t.db] == t && w.setUp(t.db, err == nil)
	switch {
	case err != nil && (changed || !t.tried):
		w.log.Warn().Err(err).Str("target", t.Name).Msg("target is down")
	case changed && t.tried:
		w.log.Info().Str("target", t.Name).Msg("target is up")
	}
	t.tried = true
}

// Probe asks some targets whether they are still there, and takes those that are not out of Up.
func (w *Watcher) Probe(ctx context.Context, targets mapping.Set) {
	ctx, cancel := context.WithTimeout(ctx, upPatience)
	defer cancel()
	var all sync.WaitGroup
	for db := range targets.Intersect(w.Snapshot().Up).All() {
		all.Go(func() {
			if w.With(ctx, db, func(*pgconn.PgConn) error { return nil }) != nil && ctx.Err() == nil {
				w.ReportDown(db)
			}
		})
	}
	all.Wait()
}

// setUp reports whether it changed anything. The caller holds the mutex.
func (w *Watcher) setUp(db mapping.Database, up bool) bool {
	if w.Snapshot().Up.Has(db) == up {
		return false
	}
	w.publish(func(s *mapping.Snapshot) {
		s.Defined = w.Snapshot().Defined
		if s.Up = s.Up.Without(db); up {
			s.Up = s.Up.With(db)
		}
	})
	return true
}

// setTargets starts and stops watching targets to match the layout. The caller holds the mutex.
func (w *Watcher) setTargets(s *mapping.Snapshot, numbers map[string]mapping.Database, conninfos map[string]string) {
	for db, t := range w.targets {
		if numbers[t.Name] != db || conninfos[t.Name] != t.conninfo || s.RouterID != t.routerID {
			t.stop()
			delete(w.targets, db)
			s.Up = s.Up.Without(db)
		}
	}
	s.Targets = make(map[mapping.Database]*mapping.Target, len(numbers))
	for name, db := range numbers {
		if w.targets[db] == nil {
			w.targets[db] = w.watchTarget(db, name, conninfos[name], s.RouterID)
		}
		s.Targets[db] = &w.targets[db].Target
	}
	w.mergeTargets(s)
}

func (w *Watcher) watchTarget(db mapping.Database, name, conninfo, routerID string) *watchedTarget {
	t := &watchedTarget{
		Target:  mapping.Target{Name: name, Config: parseStored(conninfo, w.home.config)},
		watcher: w, db: db, conninfo: conninfo, routerID: routerID, catalogs: newObjectFingerprint(),
	}
	t.ctx, t.stop = context.WithCancel(w.ctx)
	t.monitor, t.lender = newMonitor(name, t.Config, t), newLender(t.ctx, name, t.Config)
	w.running.Go(func() {
		t.monitor.run(t.ctx)
		t.lender.close()
	})
	return t
}

// mergeTargets sets Accepting, Objects and WrongFormat from what each target last said. The caller holds the mutex.
func (w *Watcher) mergeTargets(s *mapping.Snapshot) {
	s.Accepting, s.Objects = map[string]mapping.Set{}, make(map[string]mapping.Set, len(s.Objects))
	s.WrongFormat = map[mapping.Database]error{}
	for db, t := range w.targets {
		if t.format != 0 {
			s.WrongFormat[db] = installer.CheckFormat(t.Name, t.format)
		}
		for _, schema := range t.schemas {
			s.Accepting[schema] = s.Accepting[schema].With(db)
		}
		for _, identity := range t.objects {
			s.Objects[identity] = s.Objects[identity].With(db)
		}
	}
}

// parseStored reads a conninfo that another router has accepted. It may name a file that this machine
// lacks; then the target counts as down here, and the rest of the layout still serves.
func parseStored(conninfo string, template *pgconn.Config) *pgconn.Config {
	config, cause := endpoint.Parse(conninfo)
	if cause != nil {
		config = template.Copy() // pgconn takes only a Config that it has made
		config.Host, config.Password, config.Fallbacks = "invalid", "", nil
		config.LookupFunc = func(context.Context, string) ([]string, error) { return nil, cause }
	}
	return config
}

func (t *watchedTarget) logger() zerolog.Logger {
	return t.watcher.log.With().Str("target", t.Name).Logger()
}
