package reshape

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/link"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// catalogReferencesSQL finds the columns whose values are, or hold, OIDs that stand for names.
const catalogReferencesSQL = `
	WITH RECURSIVE holding (type) AS (
		SELECT unnest('{aclitem,regclass,regcollation,regnamespace,regoper,regoperator,regproc,regprocedure,regrole,regtype}'::regtype[])::oid
		UNION
		SELECT e.type FROM holding h, LATERAL (
			SELECT typarray FROM pg_type WHERE oid = h.type AND typarray <> 0
			UNION ALL SELECT oid FROM pg_type WHERE oid >= 16384 AND typbasetype = h.type
			UNION ALL SELECT c.reltype FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
			          WHERE a.attrelid >= 16384 AND a.atttypid = h.type AND c.reltype <> 0) e (type))
	SELECT jsonb_agg(jsonb_build_object('table', shunt.name_of(attrelid), 'column', attname, 'type', atttypid::regtype))
	FROM pg_attribute WHERE attrelid >= 16384 AND atttypid IN (TABLE holding)`

// checkTypes requires that a placed table's values mean the same in every database.
func (c *change) checkTypes(ctx context.Context) error {
	if len(c.plan.moves) == 0 && !c.plan.recoded {
		return nil
	}
	columns, err := link.Value[[]struct {
		Table        mapping.Name
		Column, Type string
	}](ctx, c.home.Link, catalogReferencesSQL)
	for _, column := range columns {
		if c.plan.final(subject{column.Table, mapping.Table}).targets != nil {
			return sqlerr.Unsupported(
				fmt.Sprintf("column %q of %s is of type %s, whose values hold only in one database", column.Column, column.Table, column.Type),
				"Store the names as text, or leave the table at home.")
		}
	}
	return err
}
