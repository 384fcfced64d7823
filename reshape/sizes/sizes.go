// Package sizes has the targets count the rows and bytes of each partition, for the view shunt.partitions.
package sizes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A size is a row of shunt.partition_size.
type size struct {
	mapping.Name
	Partition int   `json:"partition"`
	Rows      int64 `json:"rows"`
	Bytes     int64 `json:"bytes"`
}

// Measure brings the rows and bytes in shunt.partitions up to date. Those that a target cannot give become NULL.
func Measure(ctx context.Context, w *watch.Watcher) error {
	layout, sizes := w.Snapshot(), []size{}
	var all sync.WaitGroup
	var mu sync.Mutex
	for db := range layout.Up.All() {
		all.Go(func() {
			found := measureTarget(ctx, layout, db)
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, found...)
		})
	}
	if all.Wait(); ctx.Err() != nil {
		return sqlerr.Canceled()
	}
	return w.With(ctx, mapping.Home, func(conn *pgconn.PgConn) error {
		return (&link.Link{Name: link.Home, Conn: conn}).Exec(ctx, "SELECT shunt.put_sizes($1)", query.JSON(sizes))
	})
}

// measureTarget leaves out what it cannot measure.
func measureTarget(ctx context.Context, layout *mapping.Snapshot, db mapping.Database) (sizes []size) {
	const lockTimeout = 2 * time.Second
	l, err := link.Dial(ctx, layout.DatabaseName(db), layout.Targets[db].Config, nil)
	if err != nil {
		return nil
	}
	defer l.Close()
	if link.Configure(ctx, l, lockTimeout) != nil {
		return nil
	}
	for name, r := range layout.Relations {
		if r.Distribution == nil || !r.Targets().Intersect(layout.Accepting[name.Schema]).Has(db) {
			continue
		}
		here := slices.DeleteFunc(slices.Clone(r.Distribution.Partitions), func(p mapping.Partition) bool { return p.Target != db })
		partition := query.JSON(here[0].Number) // under round robin, a target's first partition stands for all of its rows
		if r.Key != "" {
			partition = r.Distribution.PartitionSQL(r.Key)
		}
		found, err := link.Value[map[int]size](ctx, l, "SELECT shunt.measure($1, $2)", definition.RelationID(name).SQL(), partition)
		if err != nil {
			continue
		}
		for _, p := range here {
			sizes = append(sizes, size{name, p.Number, found[p.Number].Rows, found[p.Number].Bytes})
		}
	}
	return sizes
}
