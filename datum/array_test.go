package datum_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/datum"
)

const elementPattern = `[ \t\v]?([a-cé'][a-c ;]{0,3}|NULL|nuLL|"NULL"|"([a ,{}]|\\["\\a]){0,4}")[ \n\f]?`

var arrayLiterals = asBytes(matching(` ?\{( |` + elementPattern + `(,` + elementPattern + `){0,3})?\} ?`))

// checkElements checks that got is what PostgreSQL finds in array, telling NULL from empty.
func checkElements(t rapid.TB, pg oracle, got [][]byte, array param) {
	t.Helper()
	want, err := pg.column("SELECT unnest($1)", array)
	if err != nil || !slices.EqualFunc(got, want, func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }) {
		t.Fatalf("%q holds %q; PostgreSQL says %q, %v", array.value, got, want, err)
	}
}

func TestTextElementsSplitsAsPostgreSQLDoes(t *testing.T) {
	pg := newOracle(t)
	rapid.Check(t, func(t *rapid.T) {
		literal := arrayLiterals.Draw(t, "valid")
		values, ok := datum.TextElements(literal)
		if !ok {
			t.Fatal("refused")
		}
		checkElements(t, pg, values, param{pgtype.TextArrayOID, textFormat, literal})

		literal = damaged(arrayLiterals, asBytes(matching(`[a ,{}"\\]?`))).Draw(t, "damaged")
		if values, ok := datum.TextElements(literal); ok {
			checkElements(t, pg, values, param{pgtype.TextArrayOID, textFormat, literal})
		}
	})
}

func TestTextElementsDeclinesTheUnusual(t *testing.T) {
	for _, literal := range []string{``, `{`, `{a`, `{a,}`, `{,a}`, `{a, ,b}`, `{{a}}`, `[0:0]={a}`, `{a\,b}`, `{"a"b}`, `{a"b"}`, `{"a\`, `{a}b`, "{\xff}"} {
		if values, ok := datum.TextElements([]byte(literal)); ok {
			t.Errorf("%q holds %q", literal, values)
		}
	}
}

func TestElementsSplitsAsPostgreSQLDoes(t *testing.T) {
	pg := newOracle(t)
	literals := rapid.OneOf(arrayLiterals, rapid.Just([]byte(`[-1:0][3:4]={{a,NULL},{"",d}}`)))
	rapid.Check(t, func(t *rapid.T) {
		array := pg.value(t, "SELECT $1", param{pgtype.TextArrayOID, textFormat, literals.Draw(t, "literal")})
		oid, values, ok := datum.Elements(array)
		if !ok || oid != pgtype.TextOID {
			t.Fatalf("got type %d, %t", oid, ok)
		}
		checkElements(t, pg, slices.Collect(values), param{pgtype.TextArrayOID, binaryFormat, array})

		// Elements of bytea have no rules of their own, so any disagreement is about the array.
		copy(array[8:], int32Bytes(pgtype.ByteaOID))
		array = damaged(rapid.Just(array), rapid.SampledFrom([][]byte{{}, {0}, {1}, {2}, {0x7F}, {0xFF}})).Draw(t, "damaged")
		if oid, values, ok := datum.Elements(array); ok && oid == pgtype.ByteaOID {
			checkElements(t, pg, slices.Collect(values), param{pgtype.ByteaArrayOID, binaryFormat, array})
		}
	})
}
