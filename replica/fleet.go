package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
)

const (
	// followInterval is how soon a router learns of the calls made through another.
	followInterval = 500 * time.Millisecond
	// followPatience bounds the wait for home, and for the first look at new replicas.
	followPatience = 2 * time.Second
)

// A Fleet watches the replicas that home lists, while offload is on for anyone. It is safe for concurrent use.
type Fleet struct {
	watcher *mapping.Watcher
	log     zerolog.Logger
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup
	offload atomic.Pointer[Offload]

	mu       sync.Mutex // is held while following
	families map[mapping.Database]*family
}

// An Offload says whose reads may go to which replicas. It is never modified.
type Offload struct {
	// Targets holds those that have replicas.
	Targets mapping.Set

	byDefault    bool
	applications map[string]bool
	families     map[mapping.Database]*family
}

// An entry is a row of shunt.replica.
type entry struct {
	Conninfo, Address string
	Weight            uint64
}

// Start returns a fleet that follows home until Close.
func Start(ctx context.Context, watcher *mapping.Watcher, log zerolog.Logger) *Fleet {
	f := &Fleet{watcher: watcher, log: log}
	f.ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.Follow(ctx)
	f.running.Go(func() {
		for pause(f.ctx, followInterval); f.ctx.Err() == nil; pause(f.ctx, followInterval) {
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

// Choose returns a standby that has all that a target has committed, or nil if its primary is to serve.
func (o *Offload) Choose(ctx context.Context, db mapping.Database, target *mapping.Target) *Standby {
	if f := o.families[db]; f != nil && f.target.Config == target.Config {
		return f.choose(ctx)
	}
	return nil
}

// A Status is the state of one replica at one moment.
type Status struct {
	// Name is its target's and its address.
	Name string
	// Serving is nil while the replica is passed over.
	Serving *Standby
}

// Statuses returns the state of each replica that is being watched.
func (f *Fleet) Statuses() (statuses []Status) {
	o := f.Offload()
	if o == nil {
		return nil
	}
	for _, family := range o.families {
		for _, r := range family.replicas {
			_, address := pgconn.NetworkAddress(r.config.Host, r.config.Port)
			statuses = append(statuses, Status{r.target + " at " + address, r.serving.Load()})
		}
	}
	return statuses
}

type settings struct {
	ByDefault    bool
	Applications map[string]bool
	Replicas     map[string][]entry // by target; none while offload is off
}

const settingsSQL = `
	SELECT jsonb_build_object('byDefault', bool_or(enabled) FILTER (WHERE application_name IS NULL),
		'applications', jsonb_object_agg(application_name, enabled) FILTER (WHERE application_name IS NOT NULL),
		'replicas', (SELECT jsonb_object_agg(target, entries)
		             FROM (SELECT target, jsonb_agg(r ORDER BY conninfo) entries FROM shunt.replica r WHERE weight > 0 GROUP BY target) t))
	FROM shunt.offload HAVING bool_or(enabled)`

// Follow reads home's settings now, and has a first look at any new replicas. Without home, the last ones stay.
func (f *Fleet) Follow(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, followPatience)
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
	next := &Offload{byDefault: now.ByDefault, applications: now.Applications, families: map[mapping.Database]*family{}}
	var fresh []*family
	for db, target := range f.watcher.Snapshot().Targets {
		entries, family := now.Replicas[target.Name], f.families[db]
		if entries == nil {
			continue
		}
		if family == nil || family.target.Config != target.Config || !slices.Equal(family.entries, entries) {
			family = f.startFamily(target, entries)
			fresh = append(fresh, family)
		}
		next.families[db], next.Targets = family, next.Targets.Union(mapping.SetOf(db))
	}
	for _, family := range fresh {
		family.awaitFirstLook(ctx)
	}
	if next.Targets.Empty() {
		f.offload.Store(nil)
	} else {
		f.offload.Store(next)
	}
	for db, family := range f.families {
		if next.families[db] != family {
			family.stop()
		}
	}
	f.families = next.families
}
