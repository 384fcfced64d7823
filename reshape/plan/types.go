package plan

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// CheckTypes requires that a placed table's values mean the same in every database.
func (p *Plan) CheckTypes(ctx context.Context, home *link.Link) error {
	if len(p.Moves) == 0 && !p.CodeChanged {
		return nil
	}
	columns, err := link.Value[[]struct {
		Table        mapping.Name
		Column, Type string
	}](ctx, home, "SELECT shunt.catalog_references()")
	for _, column := range columns {
		if p.Final(Table(column.Table)).Targets != nil {
			return sqlerr.Unsupported(
				fmt.Sprintf("column %q of %s is of type %s, whose values hold only in one database",
					column.Column, column.Table, column.Type),
				"Store the names as text, or leave the table at home.")
		}
	}
	return err
}
