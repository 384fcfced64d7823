package journal

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/sequence"
)

// Ended is what the changes that have ended have left to sweep.
type Ended struct {
	// Layout is the one that home has committed.
	Layout    *mapping.Layout
	Changes   []int64
	Databases []string // some more than once
	Sequences []sequence.Saved
	Number    int64 // the last that any change has taken
}

// EndOthers ends the changes whose keepers have gone. Afterwards the layout shows their outcomes.
// It terminates their callers' processes at home, but for the process spared, which may be zero.
func (j *Journal) EndOthers(ctx context.Context, spared uint32) error {
	return j.exec(ctx, "SELECT shunt.end_moves(false, $1)", query.JSON(spared))
}

// EndAll is EndOthers, and ends the keeper's own change too.
func (j *Journal) EndAll(ctx context.Context, spared uint32) error {
	return j.exec(ctx, "SELECT shunt.end_moves(true, $1)", query.JSON(spared))
}

// Ended returns nil if there is nothing to sweep.
func (j *Journal) Ended(ctx context.Context) (*Ended, error) {
	return value[*Ended](ctx, j, `
		SELECT jsonb_build_object(
			'layout', shunt.layout(), 'changes', jsonb_agg(id), 'databases', jsonb_path_query_array(jsonb_agg(untidy), '$[*][*]'),
			'sequences', (SELECT jsonb_agg(h) FROM shunt.handover h), 'number', (SELECT last_value FROM shunt.change_number))
		FROM shunt.move WHERE ended HAVING count(*) > 0`)
}

// LayoutVersion returns the version that home has committed by now.
func (j *Journal) LayoutVersion(ctx context.Context) (int64, error) {
	return value[int64](ctx, j, "SELECT shunt.layout_version()")
}

// ForgetStrays records that some tables have no more strays on a target.
func (j *Journal) ForgetStrays(ctx context.Context, target string, tables []mapping.Name) error {
	return j.exec(ctx, "SELECT shunt.forget_strays($1, $2)", target, query.JSON(tables))
}

// ForgetDatabase records that nothing is left to sweep in a database.
func (j *Journal) ForgetDatabase(ctx context.Context, database string) error {
	return j.exec(ctx, "SELECT shunt.forget_leftovers($1)", database)
}

// ConnectionName is the application_name of a change's connections, by which a sweep finds them. A sweep's own have the id zero.
func ConnectionName(routerID string, id int64) string {
	return fmt.Sprintf("pgshunt change %s %d", tag(routerID), id)
}

// PublicationPrefix begins the names of a home's publications and replication slots.
func PublicationPrefix(routerID string) string { return "pgshunt_" + tag(routerID) + "_" }

// tag keeps those names apart from the ones that other homes use on the same server.
func tag(routerID string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(routerID))) }
