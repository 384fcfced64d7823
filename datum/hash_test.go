package datum_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestHashSatisfiesHashPartition(t *testing.T) {
	pg := newOracle(t)
	for name, inputs := range map[string]*rapid.Generator[string]{
		"int2": smallIntegers, "int4": matching(`-?[0-9]{1,9}`), "int8": integers, "text": texts, "varchar": texts,
		"uuid": uuids, "date": dates, "timestamp": timestamps, "timestamptz": instants, "numeric": numerics,
	} {
		t.Run(name, func(t *testing.T) {
			pgtest.Exec(t, pg.conn, fmt.Sprintf("CREATE TABLE by_%s (key %[1]s) PARTITION BY HASH (key)", name))
			oid := pg.typeOID(t, name)
			family, ok := datum.FamilyOf(oid)
			if !ok {
				t.Fatal("it has no family")
			}
			check := func(t rapid.TB, key, value []byte) {
				// A prime modulus depends on all 64 bits.
				for _, modulus := range []uint64{64, math.MaxInt32} {
					sql := fmt.Sprintf("SELECT satisfies_hash_partition('by_%s'::regclass, %d, %d, $1)", name, modulus, family.Hash(key)%modulus)
					if !pg.holds(t, sql, param{oid, binaryFormat, value}) {
						t.Fatalf("key %x fails %s", key, sql)
					}
				}
			}
			check(t, nil, nil)
			rapid.Check(t, func(t *rapid.T) {
				value := pg.value(t, "SELECT $1", param{oid, textFormat, []byte(inputs.Draw(t, "input"))})
				key, ok := family.AppendBinary(nil, oid, value)
				if !ok {
					t.Fatalf("refused PostgreSQL's own %x", value)
				}
				check(t, key, value)
			})
		})
	}
}

func TestHashTextIsPostgreSQLs(t *testing.T) {
	pg := newOracle(t)
	for name, inputs := range map[string]*rapid.Generator[string]{"int8": integers, "text": texts, "uuid": uuids} {
		t.Run(name, func(t *testing.T) {
			oid := pg.typeOID(t, name)
			family, _ := datum.FamilyOf(oid)
			rapid.Check(t, func(t *rapid.T) {
				key := pg.value(t, "SELECT $1", param{oid, textFormat, []byte(inputs.Draw(t, "input"))})
				sql := fmt.Sprintf("SELECT hashtext($1::text) = %d", int32(family.HashText(key)))
				if family == datum.Integer {
					sql += fmt.Sprintf(" AND hashint8($1) = %d", int32(datum.HashInteger(int64(binary.BigEndian.Uint64(key)))))
				}
				if !pg.holds(t, sql, param{oid, binaryFormat, key}) {
					t.Fatalf("key %x fails %s", key, sql)
				}
			})
		})
	}
}
