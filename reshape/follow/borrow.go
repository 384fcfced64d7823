package follow

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/site"
)

// A Lender lends a client's connections, each until its function is called.
type Lender interface {
	Borrow(mapping.Database) (*pgconn.PgConn, func(), error)
}

// A loan is a borrowed connection, and the settings to put back on it.
type loan struct {
	*link.Link
	settings json.RawMessage
	giveBack func()
}

// ddlSettings let the router's SQL read as it is meant. The rest stay the client's, since they decide what a conversion gives.
var ddlSettings = map[string]string{
	"client_encoding": "UTF8", "standard_conforming_strings": "on", "array_nulls": "on",
	"check_function_bodies": "off", "row_security": "off", "jit": "off",
}

// borrowing runs some steps with home's connection, and then gives back all that they have borrowed.
func (f *follower) borrowing(ctx context.Context, steps ...func(context.Context) error) error {
	defer func() {
		for _, l := range f.loans {
			l.giveBack()
		}
		f.loans = nil
	}()
	home, err := f.borrow(ctx, link.Home, mapping.Home)
	if err != nil {
		return err
	}
	f.home = definition.NewCatalog(home)
	if err := link.InOrder(ctx, steps...); err != nil {
		return err
	}
	for _, l := range f.loans {
		if _, err := swapSettings(ctx, l.Link, l.settings); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) borrow(ctx context.Context, name string, db mapping.Database) (*link.Link, error) {
	conn, giveBack, err := f.lender.Borrow(db)
	if err != nil {
		return nil, err
	}
	f.loans = append(f.loans, loan{Link: &link.Link{Name: name, Conn: conn, Borrowed: true}, giveBack: giveBack})
	l := &f.loans[len(f.loans)-1]
	l.settings, err = swapSettings(ctx, l.Link, ddlSettings)
	return l.Link, err
}

func swapSettings[T json.RawMessage | map[string]string](ctx context.Context, l *link.Link, settings T) (json.RawMessage, error) {
	return link.Value[json.RawMessage](ctx, l, "SELECT shunt.swap_settings($1)", query.JSON(settings))
}

// enlist returns a target's site, borrowing its connection if need be.
func (f *follower) enlist(ctx context.Context, target string) (*participant, error) {
	s := f.sites[target]
	if s != nil && slices.ContainsFunc(f.loans, func(l loan) bool { return l.Link == s.Link }) {
		return s, nil
	}
	l, err := f.borrow(ctx, target, f.plan.Layout.Targets[target])
	if err != nil {
		return nil, err
	}
	if s == nil {
		s = &participant{Site: site.On(l, f.plan.Layout.RouterID)}
		f.sites[target] = s
	}
	s.Link = l
	// The last change may have committed at home, and be only prepared here.
	if err := s.Script(ctx, "SELECT pg_advisory_xact_lock(shunt.turn_lock())"); err != nil {
		return nil, err
	}
	return s, s.ReadAcceptance(ctx)
}

// withPortableText runs do while values are written as text that reads back the same.
func (f *follower) withPortableText(ctx context.Context, do func() error) error {
	const swap = "SELECT shunt.swap_settings(jsonb_object_agg(name, value)) FROM shunt.portable_settings()"
	before := make([]map[string]string, len(f.loans))
	for i, l := range f.loans {
		var err error
		if before[i], err = link.Value[map[string]string](ctx, l.Link, swap); err != nil {
			return err
		}
	}
	if err := do(); err != nil {
		return err
	}
	for i, settings := range before {
		if _, err := swapSettings(ctx, f.loans[i].Link, settings); err != nil {
			return err
		}
	}
	return nil
}
