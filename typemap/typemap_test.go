package typemap_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/typemap"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const schema = `
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE SCHEMA other;
CREATE TYPE other.mood AS ENUM ('calm');
CREATE DOMAIN moods AS mood[];
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (n positive, m mood);
CREATE DOMAIN checked_pair AS pair;
CREATE TYPE pair_range AS RANGE (subtype = pair);
CREATE TABLE diary (gone int, pairs pair[], moods moods, spans pair_multirange, note text);
ALTER TABLE diary DROP gone;`

var values = []string{
	`'glad'::mood`,
	`'{}'::mood[]`,
	`'[0:1][5:6]={{sad,NULL},{glad,sad}}'::mood[]`,
	`'{calm}'::other.mood[]`,
	`'{1,2}'::positive[]`,
	`'{1,2}'::int[]`,
	`'{"{sad}",NULL,"{}"}'::moods[]`,
	`(1, NULL)::pair`,
	`ARRAY[(1, 'sad')::checked_pair]`,
	`'empty'::pair_range`,
	`pair_range(NULL, (1, 'sad'))`,
	`ARRAY[pair_multirange(pair_range((1, 'sad'), (2, 'sad')), pair_range((5, 'glad'), NULL))]`,
	`ARRAY[(ARRAY[(1, 'sad')::pair, NULL], '{glad}', pair_multirange(pair_range((1, 'sad'), NULL)), '')::diary]`,
	`ROW()`,
	`ARRAY[ROW(1, ROW('{sad}'::mood[], NULL::pair), 'x'::text)]`,
	`ARRAY['mood'::regtype, 'int']`,
	`'pg_class'::regclass`,
}

// twoDatabases have the same types under different OIDs, and different names for the array of mood.
func twoDatabases(t testing.TB) (a, b *pgconn.PgConn) {
	t.Helper()
	server := pgtest.Shared(t, 0)
	a, b = pgtest.Connect(t, pgtest.Database(t, server)), pgtest.Connect(t, pgtest.Database(t, server))
	pgtest.Exec(t, a, schema)
	pgtest.Exec(t, b, `CREATE TYPE _mood AS ENUM ();`+schema)
	return a, b
}

func newMap(t testing.TB, from, to *pgconn.PgConn) *typemap.Map {
	t.Helper()
	load := func(conn *pgconn.PgConn) *typemap.Types {
		types, err := typemap.Load(t.Context(), conn)
		if err != nil {
			t.Fatal(err)
		}
		return types
	}
	return typemap.New(load(from), load(to))
}

// evaluate returns an expression's type and its value in binary format.
func evaluate(t testing.TB, conn *pgconn.PgConn, expression string) (uint32, []byte) {
	t.Helper()
	result := conn.ExecParams(t.Context(), "SELECT pg_typeof(v), v FROM (SELECT "+expression+" AS v) s", nil, nil, nil, []int16{1}).Read()
	if result.Err != nil {
		t.Fatalf("%s: %v", expression, result.Err)
	}
	return binary.BigEndian.Uint32(result.Rows[0][0]), result.Rows[0][1]
}

func TestTranslateGivesTheOtherDatabasesBytes(t *testing.T) {
	a, b := twoDatabases(t)
	for from, to := range map[*pgconn.PgConn]*pgconn.PgConn{a: b, b: a} {
		m := newMap(t, from, to)
		for _, expression := range slices.Concat(values, []string{`NULL::pair`}) {
			oid, value := evaluate(t, from, expression)
			wantOID, want := evaluate(t, to, expression)
			if got, ok := m.OID(oid); !ok || got != wantOID {
				t.Errorf("%s: type %d became %d, %t; want %d", expression, oid, got, ok, wantOID)
			}
			if typemap.Portable(oid) && (oid != wantOID || !bytes.Equal(value, want)) {
				t.Errorf("%s differs, yet is called portable", expression)
			}
			if err := m.Translate(oid, value); err != nil || !bytes.Equal(value, want) {
				t.Errorf("%s: %v\n got %x\nwant %x", expression, err, value, want)
			}
		}
	}
}

func TestAnUnknownTypeLeavesTheValueForARetry(t *testing.T) {
	a, b := twoDatabases(t)
	const create, expression = `CREATE TYPE late AS ENUM ('x')`, `ROW('sad'::mood, 'x'::late)`
	inNeither := newMap(t, a, b)
	pgtest.Exec(t, a, create)
	inOne := newMap(t, a, b)
	pgtest.Exec(t, b, create)

	oid, value := evaluate(t, a, expression)
	before := bytes.Clone(value)
	for _, stale := range []*typemap.Map{inNeither, inOne} {
		if err := stale.Translate(oid, value); !errors.Is(err, typemap.ErrUnknownType) || !bytes.Equal(value, before) {
			t.Fatalf("got %v, and %x became %x", err, before, value)
		}
	}
	_, want := evaluate(t, b, expression)
	if err := newMap(t, a, b).Translate(oid, value); err != nil || !bytes.Equal(value, want) {
		t.Errorf("the retry gave %x, want %x: %v", value, want, err)
	}
}

func TestTemporaryTypesAndNamesakesDoNotMatch(t *testing.T) {
	a, b := twoDatabases(t)
	pgtest.Exec(t, a, `CREATE TYPE namesake AS (n int); CREATE TEMP TABLE scratch (n int)`)
	pgtest.Exec(t, b, `CREATE TYPE namesake AS ENUM ()`)
	for name, m := range map[string]*typemap.Map{"namesake": newMap(t, a, b), "namesake[]": newMap(t, a, b), "scratch": newMap(t, a, a)} {
		oid, _ := evaluate(t, a, "NULL::"+name)
		if other, ok := m.OID(oid); ok {
			t.Errorf("%s matches type %d", name, other)
		}
	}
}

func TestPortableAgreesWithTheCatalog(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t, pgtest.Shared(t, 0)))
	for _, row := range pgtest.Rows(t, conn, `
		WITH RECURSIVE unstable AS (
			SELECT oid FROM pg_type
			WHERE oid >= 10000 OR typname ~ '^(record|any.*array|reg.*)$' AND typsend <> 0
			UNION
			SELECT t.oid FROM unstable u, pg_type t
			WHERE t.typelem = u.oid OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.typrelid AND atttypid = u.oid))
		SELECT oid, oid NOT IN (TABLE unstable), typname FROM pg_type`) {
		columns := strings.Split(row, "|")
		oid, err := strconv.ParseUint(columns[0], 10, 32)
		if got := typemap.Portable(uint32(oid)); err != nil || got != (columns[1] == "t") {
			t.Errorf("%s: Portable is %t: %v", row, got, err)
		}
	}
}

func TestTranslateRefusesWhatItCannotCarry(t *testing.T) {
	a, b := twoDatabases(t)
	m := newMap(t, a, b)

	oid, value := evaluate(t, a, `ARRAY['diary'::regclass]`)
	if err := m.Translate(oid, value); err == nil || sqlerr.From(err).Code != pgerrcode.FeatureNotSupported {
		t.Errorf("a user's regclass gives %v", err)
	}

	var nested []byte
	for depth := uint32(100_000); depth > 0; depth-- {
		for _, word := range []uint32{1, pgtype.RecordOID, (depth - 1) * 12} {
			nested = binary.BigEndian.AppendUint32(nested, word)
		}
	}
	if err := m.Translate(pgtype.RecordOID, nested); err == nil || sqlerr.From(err).Code != pgerrcode.StatementTooComplex {
		t.Errorf("deep nesting gives %v", err)
	}
}

func TestATruncatedValueIsLeftForPostgreSQL(t *testing.T) {
	a, b := twoDatabases(t)
	m := newMap(t, a, b)
	for _, expression := range values {
		oid, value := evaluate(t, a, expression)
		for size := range value {
			if err := m.Translate(oid, bytes.Clone(value[:size])); err != nil {
				t.Errorf("%s cut to %d bytes: %v", expression, size, err)
			}
		}
	}
}

// FuzzTranslate checks that any bytes either stay as they are or translate back to themselves.
func FuzzTranslate(f *testing.F) {
	a, b := twoDatabases(f)
	there, back := newMap(f, a, b), newMap(f, b, a)
	for _, expression := range values {
		oid, value := evaluate(f, a, expression)
		f.Add(oid, value)
	}
	f.Fuzz(func(t *testing.T, oid uint32, original []byte) {
		value := bytes.Clone(original)
		if there.Translate(oid, value) == nil && !bytes.Equal(value, original) {
			other, _ := there.OID(oid)
			if err := back.Translate(other, value); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(value, original) {
			t.Errorf("%x became %x", original, value)
		}
	})
}
