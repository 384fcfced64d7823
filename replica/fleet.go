package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
)

const (
	// followInterval is how soon a router learns of the calls made through another.
	followInterval = 500 * time.Millisecond
	// followTimeout bounds the wait for home, and for the first check of new replicas.
	followTimeout = 2 * time.Second
)

// A Fleet watches the replicas that home lists, while offload is on for anyone. It is safe for concurrent use.
type Fleet struct {
	watcher *watch.Watcher
	log     zerolog.Logger
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup
	offload atomic.Pointer[Offload]

	mu   sync.Mutex // is held while following
	sets map[mapping.Database]*replicaSet
}

// An Offload says whose reads may go to which replicas. It is never modified.
type Offload struct {
	// Targets holds those that have replicas.
	Targets mapping.Set

	byDefault    bool
	applications map[string]bool
	sets         map[mapping.Database]*replicaSet
}

// An entry is a row of shunt.replica.
type entry struct {
	Conninfo, Address string
	Weight            uint64
}

// Start returns a fleet that follows home until Close.
func Start(ctx context.Context, watcher *watch.Watcher, log zerolog.Logger) *Fleet {
	f := &Fleet{watcher: watcher, log: log}
	f.ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.Follow(ctx)
	f.running.Go(func() {
		for sleep(f.ctx, followInterval); f.ctx.Err() == nil; sleep(f.ctx, followInterval) {
			f.Follow(f.ctx)
		}
	})
	return f
}

// Close ends the fleet, which must no longer be in use.
func (f *Fleet) Close() {
	f.stop()
	f.running.Wait()
}

// Offload returns nil while no read may go to a replica.
func (f *Fleet) Offload() *Offload { return f.offload.Load() }

// Covers reports whether offload is on for the sessions with an application_name.
func (o *Offload) Covers(application string) bool {
	enabled, named := o.applications[application]
	return enabled || !named && o.byDefault
}

// Choose returns a standby that has all that a target has committed, or nil if its primary is to serve the role's read.
func (o *Offload) Choose(ctx context.Context, db mapping.Database, target *mapping.Target, role string) *Standby {
	if set := o.sets[db]; set != nil && set.target.Config == target.Config {
		return set.choose(ctx, role)
	}
	return nil
}

// settings is what home says of offload. It is all zero while offload is off for everyone.
type settings struct {
	ByDefault    bool
	Applications map[string]bool
	Replicas     map[string][]entry // by target
}

const settingsSQL = `
	SELECT jsonb_build_object('byDefault', bool_or(enabled) FILTER (WHERE application_name IS NULL),
		'applications', jsonb_object_agg(application_name, enabled) FILTER (WHERE application_name IS NOT NULL),
		'replicas', (SELECT jsonb_object_agg(target, entries)
		             FROM (SELECT target, jsonb_agg(r ORDER BY conninfo) entries FROM shunt.replica r WHERE weight > 0 GROUP BY target) t))
	FROM shunt.offload HAVING bool_or(enabled)`

// Follow reads home's settings now, and checks any new replicas once. Without home, the last settings stay.
func (f *Fleet) Follow(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	var now settings
	err := f.watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) (err error) {
		now, err = query.Value[settings](ctx, home, settingsSQL)
		return err
	})
	if err != nil {
		f.log.Debug().Err(err).Msg("cannot read the replicas") // the watcher warns of an outage
		return
	}
	f.apply(ctx, now)
}

// apply starts the sets that are new, publishes them, and then stops the old ones. The caller holds the mutex.
func (f *Fleet) apply(ctx context.Context, now settings) {
	next := &Offload{byDefault: now.ByDefault, applications: now.Applications, sets: map[mapping.Database]*replicaSet{}}
	for db, target := range f.watcher.Snapshot().Targets {
		entries, set := now.Replicas[target.Name], f.sets[db]
		if entries == nil {
			continue
		}
		if set == nil || set.target.Config != target.Config || !slices.Equal(set.entries, entries) {
			set = f.startSet(target, entries)
		}
		next.sets[db] = set
		next.Targets = next.Targets.With(db)
	}
	for db, set := range next.sets {
		if f.sets[db] != set {
			set.awaitFirstCheck(ctx)
		}
	}
	if next.Targets.Empty() {
		f.offload.Store(nil)
	} else {
		f.offload.Store(next)
	}
	for db, set := range f.sets {
		if next.sets[db] != set {
			set.stop()
		}
	}
	f.sets = next.sets
}
