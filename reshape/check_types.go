package reshape

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkTypes requires that a placed table's values mean the same in every database.
func (c *change) checkTypes(ctx context.Context) error {
	if len(c.plan.moves) == 0 && !c.plan.recoded {
		return nil
	}
	columns, err := link.Value[[]struct {
		Table        mapping.Name
		Column, Type string
	}](ctx, c.home.Link, "SELECT shunt.catalog_references()")
	for _, column := range columns {
		if c.plan.final(subject{column.Table, mapping.Table}).targets != nil {
			return sqlerr.Unsupported(
				fmt.Sprintf("column %q of %s is of type %s, whose values hold only in one database", column.Column, column.Table, column.Type),
				"Store the names as text, or leave the table at home.")
		}
	}
	return err
}
