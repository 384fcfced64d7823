package carry

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Digest is equal for two sets of rows that are the same but for their order.
type Digest struct{ Rows, Sum int64 }

// TakeDigest reads the rows of a table that meet a condition.
func TakeDigest(ctx context.Context, in *link.Link, table mapping.Name, condition string) (Digest, error) {
	return link.Value[Digest](ctx, in, "SELECT shunt.digest($1, $2)", quote.Ident(table.Schema, table.Object), condition)
}

// SameRows reports whether a table has the same rows in two databases.
func SameRows(ctx context.Context, table mapping.Name, a, b *link.Link) (bool, error) {
	first, err := TakeDigest(ctx, a, table, "true")
	if err != nil {
		return false, err
	}
	second, err := TakeDigest(ctx, b, table, "true")
	return first == second, err
}

// A reading is one digest to take.
type reading struct {
	in        *link.Link
	table     mapping.Name
	condition string
}

// An equation requires two lists of readings to add up alike.
type equation struct{ sent, arrived []reading }

// Verify requires the destinations to have exactly the rows that each flow's source shows to its reader.
// All the flows into a table must be among them.
func Verify(ctx context.Context, readers map[*Flow]*link.Link) error {
	type group struct {
		table mapping.Name
		copy  *link.Link // nil if the rows are divided among the destinations
	}
	equations, digests := map[group]*equation{}, map[reading]*Digest{}
	for f, reader := range readers {
		sent := reading{reader, f.Table, f.condition()}
		digests[sent] = new(Digest)
		for i, to := range f.To {
			g, arrived := group{table: f.Table}, reading{to.Link, f.Table, to.own()}
			if !f.divides() {
				g.copy = to.Link
			}
			if equations[g] == nil {
				equations[g] = &equation{}
			}
			if e := equations[g]; i == 0 || !f.divides() {
				e.sent = append(e.sent, sent)
			}
			if e := equations[g]; digests[arrived] == nil {
				e.arrived, digests[arrived] = append(e.arrived, arrived), new(Digest)
			}
		}
	}
	if err := takeDigests(ctx, digests); err != nil {
		return err
	}
	total := func(readings []reading) (sum Digest) {
		for _, r := range readings {
			sum = Digest{sum.Rows + digests[r].Rows, sum.Sum + digests[r].Sum}
		}
		return sum
	}
	for g, e := range equations {
		if sent, arrived := total(e.sent), total(e.arrived); sent != arrived {
			err := sqlerr.New(pgerrcode.DataCorrupted, fmt.Sprintf("the copy of table %s does not match its source", g.table),
				"Nothing has changed. Check that the table's types read and print values alike in both databases, and repeat the call.")
			err.Detail = fmt.Sprintf("%d rows left with the digest %d, and %d arrived with %d.",
				sent.Rows, sent.Sum, arrived.Rows, arrived.Sum)
			return err
		}
	}
	return nil
}

// takeDigests has all the connections work at once.
func takeDigests(ctx context.Context, digests map[reading]*Digest) error {
	byLink := map[*link.Link][]reading{}
	for r := range digests {
		byLink[r.in] = append(byLink[r.in], r)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, readings := range byLink {
		group.Go(func() (err error) {
			for _, r := range readings {
				if *digests[r], err = TakeDigest(ctx, r.in, r.table, r.condition); err != nil {
					break
				}
			}
			return err
		})
	}
	return group.Wait()
}
