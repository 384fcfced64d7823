package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkRows reads each copied table, and each that is distributed by a key, once on each of its targets.
func (c *checker) checkRows(ctx context.Context) error {
	for _, p := range c.tables() {
		twin := c.home.Get(definition.RelationID(p.Name))
		targets := slices.DeleteFunc(c.serving(p), func(t *target) bool { return t.drifted[p.Name] })
		var err error
		switch r := c.relations[p.Name]; {
		case twin == nil || twin.Partitioned:
		case r.Key != "":
			err = c.checkPlaces(ctx, r, targets)
		case r.Distribution == nil && len(targets) > 1:
			err = c.checkCopies(ctx, p.Name, targets)
		}
		if err != nil {
			c.fail(Unusable, strings.Join(p.Targets(mapping.Current), ", "), p.String(), err)
		}
	}
	return nil
}

func (c *checker) checkPlaces(ctx context.Context, r *mapping.Relation, targets []*target) error {
	targets = slices.DeleteFunc(targets, func(t *target) bool { // the strays of a move are accounted for
		return slices.ContainsFunc(c.Layout.Strays, func(s mapping.Stray) bool { return s.Name == r.Name && s.Target == t.Name })
	})
	found := make([]site.Misplaced, len(targets))
	err := onEach(targets, func(i int, t *target) (err error) {
		found[i], err = t.FindMisplaced(ctx, r.Name, r.Key, r.Distribution, c.Layout.Targets[t.Name])
		return err
	})
	for i, t := range targets {
		if found[i].Count == 0 {
			continue
		}
		problem := fmt.Sprintf("table %s has misplaced rows on %s, which belong on other targets: %d, such as %s = %s",
			r.Name, t.Name, found[i].Count, r.Key, found[i].Example)
		remedy := fmt.Sprintf(`Directly on %s, run \copy (DELETE FROM ONLY %s WHERE %s RETURNING *) TO 'misplaced.txt'. `+
			"Then load those that you want through the router.",
			t.Name, definition.RelationID(r.Name).SQL(), r.Distribution.MisplacedSQL(r.Key, c.Layout.Targets[t.Name]))
		c.find(Misplaced, t.Name, r.Name.String(), problem, remedy)
	}
	return err
}

// checkCopies looks again at copies that seem to differ, this time between two writes.
func (c *checker) checkCopies(ctx context.Context, table mapping.Name, targets []*target) error {
	digests := make([]carry.Digest, len(targets))
	read := func(i int, t *target) (err error) {
		digests[i], err = carry.TakeDigest(ctx, t.Link, table, "true")
		return err
	}
	if err := onEach(targets, read); err != nil || len(slices.Compact(slices.Clone(digests))) == 1 {
		return err
	}
	defer onEach(targets, func(_ int, t *target) error { return t.Script(ctx, "ROLLBACK") }) //nolint:errcheck // nothing was written
	if err := alignSnapshots(ctx, table, targets); err != nil {
		return err
	}
	if err := onEach(targets, read); err != nil {
		return err
	}
	votes := map[carry.Digest]int{}
	for _, digest := range digests {
		votes[digest]++
	}
	usual := slices.MaxFunc(digests, func(a, b carry.Digest) int { return votes[a] - votes[b] })
	source := targets[slices.Index(digests, usual)].Name
	for i, t := range targets {
		if digests[i] != usual {
			c.find(CopiesDiffer, t.Name, table.String(),
				fmt.Sprintf("the copies of %s differ: %s has %s, and %s has %d that are not all the same",
					table, source, english.Plural(int(usual.Rows), "row", ""), t.Name, digests[i].Rows),
				fmt.Sprintf("If %s has the right rows, run CALL shunt.refresh_copy(%s, target => %s, source => %s) through a router. "+
					"Otherwise swap the two.",
					source, quote.Literal(definition.RelationID(table).SQL()), quote.Literal(t.Name), quote.Literal(source)))
		}
	}
	return nil
}

// alignSnapshots leaves each target in a transaction whose snapshot shows the same writes of a table.
// It locks the writers out only to take them.
func alignSnapshots(ctx context.Context, table mapping.Name, targets []*target) error {
	lock := "ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s; SET LOCAL lock_timeout = '50ms'; " +
		"LOCK ONLY " + definition.RelationID(table).SQL() + " IN SHARE MODE"
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(50 * time.Millisecond) {
		err := onEach(targets, func(_ int, t *target) error { return t.Script(ctx, lock) })
		if err == nil {
			return onEach(targets, func(_ int, t *target) error { return t.Script(ctx, "SELECT; ROLLBACK TO s") })
		}
		_ = onEach(targets, func(_ int, t *target) error { return t.Script(ctx, "ROLLBACK") }) // the next attempt meets any failure again
		if sqlerr.From(err).Code != pgerrcode.LockNotAvailable || time.Now().After(deadline) {
			return err
		}
	}
}
