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
			UNION ALL SELECT oid FROM domains WHERE typbasetype = h.type
			UNION ALL SELECT (SELECT reltype FROM pg_class WHERE oid = attrelid) FROM columns WHERE atttypid = h.type) e (type)
		WHERE e.type <> 0
	), domains AS MATERIALIZED (
		SELECT oid, typbasetype FROM pg_type WHERE oid >= 16384 AND typtype = 'd'
	), columns AS MATERIALIZED ( -- without those of the commonest types, so that few are read again for each type
		SELECT attrelid, attname, atttypid FROM pg_attribute
		WHERE attnum > 0 AND attrelid >= 16384
		  AND atttypid <> ALL ('{int2,int4,int8,numeric,float8,bool,text,varchar,bpchar,uuid,date,timestamp,timestamptz,jsonb,bytea}'::regtype[]::oid[]))
	SELECT jsonb_agg(jsonb_build_object('table', shunt.name_of(attrelid), 'column', attname, 'type', atttypid::regtype))
	FROM columns WHERE atttypid IN (TABLE holding)`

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
