package reshape

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// databaseInfo is what decides whether a database can be a target.
type databaseInfo struct {
	Identity  string // the same only for two connections to one database
	Encoding  string
	Collation string
	Standby   bool
}

// The column that holds a locale other than libc's has different names in different versions.
const databaseInfoSQL = `
	SELECT pg_catalog.jsonb_build_object(
		'identity', pg_catalog.concat_ws(' ', extract(epoch FROM pg_catalog.pg_postmaster_start_time()), d.oid),
		'encoding', pg_catalog.getdatabaseencoding(), 'standby', pg_catalog.pg_is_in_recovery(),
		'collation', CASE d.datlocprovider
			WHEN 'c' THEN pg_catalog.format('libc, LC_COLLATE %s, LC_CTYPE %s', d.datcollate, d.datctype)
			ELSE pg_catalog.concat_ws(' ', CASE d.datlocprovider WHEN 'i' THEN 'ICU' ELSE 'builtin' END,
			                          j ->> 'datlocale', j ->> 'daticulocale', j ->> 'daticurules') END)
	FROM pg_catalog.pg_database d, pg_catalog.to_jsonb(d) j WHERE d.datname = pg_catalog.current_database()`

// admitTargets checks the targets that are new or have a new conninfo.
func (c *change) admitTargets(ctx context.Context) error {
	var fresh []string
	for _, call := range c.calls {
		if call.Conninfo != "" && !slices.Contains(fresh, call.Target) {
			fresh = append(fresh, call.Target)
		}
	}
	if fresh == nil {
		return nil
	}
	home, err := link.Value[databaseInfo](ctx, c.home.Link, databaseInfoSQL)
	if err != nil {
		return err
	}
	known := c.identities(ctx, fresh)
	known[home.Identity] = link.Home
	for _, target := range fresh {
		if err := c.admit(ctx, target, home, known); err != nil {
			return err
		}
	}
	return nil
}

// identities names the other targets by their addresses and, where they answer, by their identities.
func (c *change) identities(ctx context.Context, except []string) map[string]string {
	known := map[string]string{}
	for db, t := range c.snapshot.Targets {
		if _, stays := c.plan.Layout.Targets[t.Name]; !stays || slices.Contains(except, t.Name) {
			continue
		}
		name := fmt.Sprintf("target %q", t.Name)
		known[endpoint.Address(t.Config)] = name
		if !c.snapshot.Up.Has(db) {
			continue
		}
		_ = c.watcher.With(ctx, db, func(conn *pgconn.PgConn) error { // one that has just gone down is known by its address
			other, err := link.Value[databaseInfo](ctx, &link.Link{Name: t.Name, Conn: conn}, databaseInfoSQL)
			known[other.Identity] = name
			return err
		})
	}
	return known
}

func (c *change) admit(ctx context.Context, target string, home databaseInfo, known map[string]string) error {
	s, err := c.site(ctx, target)
	if err != nil {
		return err
	}
	config, err := c.config(target)
	if err != nil {
		return err
	}
	its, err := link.Value[databaseInfo](ctx, s.Link, databaseInfoSQL)
	if err != nil {
		return err
	}
	refuse := func(fault, hint string) error {
		return sqlerr.New(pgerrcode.InvalidParameterValue, fmt.Sprintf("%s %s", s, fault), hint)
	}
	const alike = "Create its database with home's encoding and locale."
	switch same := cmp.Or(known[its.Identity], known[endpoint.Address(config)]); {
	case same != "":
		return refuse("is the same database as "+same, "Give each target a database of its own.")
	case its.Standby:
		return refuse("is a standby", "Give the address of its primary.")
	case its.Encoding != home.Encoding:
		return refuse(fmt.Sprintf("has encoding %s, and home has %s", its.Encoding, home.Encoding), alike)
	case normalLocale(its.Collation) != normalLocale(home.Collation):
		return refuse(fmt.Sprintf("has the default collation (%s), and home has (%s)", its.Collation, home.Collation), alike)
	case !s.Installed:
		c.warn.Say(fmt.Sprintf("%s lacks the shunt schema, and so accepts nothing yet", s), "Run pgshunt install with its URL.")
	}
	known[its.Identity], c.addresses[target] = s.String(), endpoint.Address(config)
	return c.requireHoldings(ctx, s)
}

// normalLocale makes the spellings of one locale equal, such as en_US.UTF-8 and en_US.utf8.
func normalLocale(description string) string {
	return strings.NewReplacer("utf-8", "utf8", "posix", "c").Replace(strings.ToLower(description))
}

// requireHoldings checks that a new conninfo leads to the tables that the target is known to have.
func (c *change) requireHoldings(ctx context.Context, s *participant) (err error) {
	var tokens map[string]bool
	if s.Installed {
		if tokens, err = link.Value[map[string]bool](ctx, s.Link, "SELECT jsonb_object_agg(token, true) FROM shunt.held"); err != nil {
			return err
		}
	}
	for _, p := range c.plan.Layout.Placements {
		for _, h := range p.Holders {
			if p.Kind == mapping.Table && h.Target == s.Name && h.State == mapping.Current && !tokens[h.Token] {
				return sqlerr.New(pgerrcode.InvalidParameterValue,
					fmt.Sprintf("the new conninfo of %s leads to a database that lacks its table %s", s, p.Name),
					"Give the address of the same database, or of a promoted standby or a restored dump of it.")
			}
		}
	}
	return nil
}
