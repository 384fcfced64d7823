package watch

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
)

// homeReader keeps a watcher's layout and version up to date.
type homeReader struct {
	watcher  *Watcher
	catalogs fingerprint
	layout   *mapping.Layout
	shifts   int64 // their sum, as of layout
	failing  bool

	announce atomic.Bool  // other routers have yet to hear of DDL through this one
	awaited  atomic.Int64 // the number of the change in flight, or zero
}

// settlement is what shunt.settled gives: the last change that has ended, and whether another is under way.
type settlement struct {
	Number   int64
	InFlight bool `json:"in_flight"`
}

type homeState struct {
	Format       int
	Version      int64
	RouterID     string
	Transactions string
	Transit      struct {
		Shifts int64
		Hold   *mapping.Hold
		Untidy []string
	}
}

func (h *homeReader) read(ctx context.Context, conn *pgconn.PgConn, thorough bool) error {
	if h.layout == nil || h.failing {
		if ok, err := installer.Installed(ctx, mapping.HomeName, conn); err != nil {
			return err
		} else if !ok {
			return installer.ErrNotInstalled(mapping.HomeName)
		}
	}
	if h.announce.Swap(false) {
		h.catalogs.value = "" // plans have seen that change, even if another has undone it by now
		if err := query.Script(ctx, conn, "NOTIFY shunt"); err != nil {
			return err
		}
	}
	// This must be a statement of its own, and come first: a version may be older than the layout that goes with it, never newer.
	settled, err := quickValue[settlement](ctx, conn, "SELECT to_jsonb(s) FROM shunt.settled() s")
	if err != nil {
		return err
	}
	state, err := quickValue[homeState](ctx, conn, `
		SELECT jsonb_build_object('format', format, 'version', version, 'routerID', router_id, 'transactions', pg_current_snapshot(),
		                          'transit', shunt.transit())
		FROM shunt.installation`)
	if err != nil {
		return err
	}
	if err := installer.CheckFormat(mapping.HomeName, state.Format); err != nil {
		return err
	}
	moved := h.layout == nil || state.Version != h.layout.Version || state.RouterID != h.layout.RouterID
	redefined, err := h.catalogs.changed(ctx, conn, state.Transactions, thorough || moved)
	if err != nil {
		return err
	}

	switch {
	case moved, state.Transit.Shifts != h.shifts, redefined && h.hasUnmappedTwins():
		h.shifts = state.Transit.Shifts
		err = h.readLayout(ctx, conn, settled.Number)
	case redefined, settled.Number > h.watcher.Snapshot().Version:
		h.watcher.update(func(s *mapping.Snapshot) { s.Version = max(s.Version, settled.Number) })
	}
	if settled.InFlight {
		h.awaited.Store(settled.Number + 1)
	} else {
		h.awaited.Store(0)
	}
	if err != nil {
		return err
	}
	h.watcher.untidy.Store(&state.Transit.Untidy)
	h.watcher.setHold(state.Transit.Hold) // last, so that those whom it lets go find the new layout
	return h.acknowledge(ctx, conn)
}

// hasUnmappedTwins reports whether DDL could change the layout, by dropping such a twin.
func (h *homeReader) hasUnmappedTwins() bool {
	return slices.ContainsFunc(h.layout.Placements, func(p mapping.Placement) bool {
		return p.Kind == mapping.Table && !p.Abandoned && p.Targets(mapping.Current) == nil
	})
}

func (h *homeReader) readLayout(ctx context.Context, conn *pgconn.PgConn, settled int64) error {
	h.layout = nil // so that a failure is followed by another attempt
	stored, err := query.Value[struct {
		Layout    mapping.Layout
		Conninfos map[string]string
	}](ctx, conn, `
		SELECT jsonb_build_object('layout', shunt.layout(), 'conninfos', (SELECT jsonb_object_agg(name, conninfo) FROM shunt.target))`)
	if err != nil {
		return err
	}
	layout := &stored.Layout
	relations, functions, err := layout.Resolve()
	if err != nil {
		return err
	}
	h.watcher.update(func(s *mapping.Snapshot) {
		if s.RouterID != layout.RouterID {
			s.Version = 0 // the schema has been installed anew
		}
		s.Version = max(s.Version, layout.Version, settled)
		s.Committed, s.RouterID, s.Enabled = layout.Version, layout.RouterID, layout.Enabled
		s.Relations, s.Functions = relations, functions
		s.Strays, s.Shifts = layout.StrayTargets(relations), layout.ShiftCounts()
		h.watcher.setTargets(s, layout.Targets, stored.Conninfos)
	})
	h.layout = layout
	return nil
}

func (h *homeReader) report(err error) {
	switch {
	case err != nil && !h.failing && h.watcher.Snapshot().RouterID != "":
		h.watcher.log.Warn().Err(err).Msg("cannot read the layout; serving by the last one read")
	case err == nil && h.failing:
		h.watcher.log.Info().Msg("reading the layout again")
	}
	if h.failing = err != nil; h.failing {
		h.watcher.setHold(nil) // no change can take effect without home
	}
}

func (h *homeReader) logger() zerolog.Logger {
	return h.watcher.log.With().Str("database", mapping.HomeName).Logger()
}
