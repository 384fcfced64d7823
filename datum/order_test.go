package datum_test

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/datum"
)

func TestOrderIsPostgreSQLs(t *testing.T) {
	pg := newOracle(t)
	for _, c := range []struct {
		name, collate string
		inputs        *rapid.Generator[string]
	}{
		{"bool", "", matching(`t|f`)},
		{"int2", "", smallIntegers},
		{"int4", "", matching(`-?[0-9]{1,9}`)},
		{"int8", "", integers},
		{"oid", "", matching(`[1-3][0-9]{9}|[0-9]`)},
		{"money", "", smallIntegers},
		{"float4", "", floats},
		{"float8", "", floats},
		{"numeric", "", numerics},
		{"date", "", dates},
		{"time", "", matching(isoTime + `|24:00`)},
		{"timestamp", "", timestamps},
		{"timestamptz", "", instants},
		{"interval", "", intervals},
		{"uuid", "", uuids},
		{"bytea", "", matching(`\\x(00|7f|80|ff){0,3}`)},
		{"text", `COLLATE "C"`, texts},
		{"varchar", `COLLATE "C"`, texts},
		{"name", `COLLATE "C"`, texts},
		{"bpchar", `COLLATE "C"`, texts},
	} {
		t.Run(c.name, func(t *testing.T) {
			oid := pg.typeOID(t, c.name)
			compare := datum.Order(oid)
			rapid.Check(t, func(t *rapid.T) {
				a := param{oid, textFormat, []byte(c.inputs.Draw(t, "a"))}
				b := param{oid, textFormat, []byte(c.inputs.Draw(t, "b"))}
				want := pg.value(t, "SELECT ($1 > $2 "+c.collate+")::int - ($1 < $2 "+c.collate+")::int", a, b)
				if got := compare(pg.value(t, "SELECT $1", a), pg.value(t, "SELECT $1", b)); !bytes.Equal(int32Bytes(int32(got)), want) {
					t.Fatalf("compared as %d, PostgreSQL says %x", got, want)
				}
			})
		})
	}
}

func TestOrderDeclinesOtherTypes(t *testing.T) {
	for _, oid := range []uint32{0, pgtype.JSONBOID, pgtype.TimetzOID, pgtype.InetOID, pgtype.Int4ArrayOID, 20000} {
		if datum.Order(oid) != nil {
			t.Errorf("type %d has an order", oid)
		}
	}
}
