package reshape

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/journal"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkPublications refuses to empty a table at home if its subscribers would empty theirs too.
func (c *change) checkPublications(ctx context.Context) error {
	var leaving []mapping.Name
	for _, m := range c.tables {
		if m.LeavesHome() {
			leaving = append(leaving, m.Name)
		}
	}
	if leaving == nil {
		return nil
	}
	type published struct {
		mapping.Name
		Publication string
	}
	p, err := link.Value[*published](ctx, c.home.Link, `
		SELECT name || jsonb_build_object('publication', pubname)
		FROM pg_publication JOIN pg_publication_tables USING (pubname), jsonb_build_object('schema', schemaname, 'object', tablename) name
		WHERE pubtruncate AND NOT starts_with(pubname, $2) AND name IN (SELECT jsonb_array_elements($1)) ORDER BY 1 LIMIT 1`,
		query.JSON(leaving), journal.PublicationPrefix(c.snapshot.RouterID))
	if err != nil || p == nil {
		return err
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("table %s cannot leave home: the subscribers of publication %q would lose its rows", p.Name, p.Publication),
		fmt.Sprintf("Take it out of the publication, or run ALTER PUBLICATION %s SET (publish = 'insert, update, delete'). "+
			"Its later changes can be published only on its targets.", quote.Ident(p.Publication)))
}
