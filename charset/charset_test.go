package charset

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Each character that the router can write must be the same one to PostgreSQL, unless PostgreSQL refuses it.
func TestCharactersAreThoseOfPostgreSQL(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t, pgtest.Shared(t, 0)))
	pgtest.Exec(t, conn, `CREATE FUNCTION meaning(bytea, name) RETURNS text LANGUAGE plpgsql AS $$
		BEGIN RETURN convert_from($1, $2); EXCEPTION WHEN data_exception THEN RETURN NULL; END $$`)
	for _, name := range pgtest.Rows(t, conn, "SELECT pg_encoding_to_char(n) FROM generate_series(0, 63) n") {
		c := charsets[name]
		if c == nil {
			if name != "" && name != "UTF8" && name != "SQL_ASCII" {
				t.Errorf("%s is missing", name)
			}
			continue
		}
		var values []string
		for r, known := rune(utf8.RuneSelf), c.dictionary(); r <= 0xffff; r++ {
			if char := known.write(r); char != nil {
				values = append(values, fmt.Sprintf("%x:%d", char, r))
			}
		}
		differing := pgtest.Rows(t, conn, fmt.Sprintf(`SELECT split_part(v, ':', 1) FROM string_to_table('%s', ',') v
			WHERE ascii(meaning(decode(split_part(v, ':', 1), 'hex'), '%s')) <> split_part(v, ':', 2)::integer ORDER BY 1`, strings.Join(values, ","), name))
		if len(differing) > 0 {
			t.Errorf("%s reads these otherwise: %s", name, differing)
		}
	}
}

func FuzzNothingIsLost(f *testing.F) {
	for _, seed := range []string{"955c27", "e9ff80", "8f27a1", "81308130", "e3329a35", "8790fa5b", "8ea2a1a1", "9c0081"} {
		text, _ := hex.DecodeString(seed)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, name := range slices.Sorted(maps.Keys(charsets)) {
			decoded := charsets[name].Decode(text)
			if back, whole := charsets[name].Encode(decoded); !utf8.Valid(decoded) || !whole || !bytes.Equal(back, text) {
				t.Errorf("%s: %x became %q and then %x", name, text, decoded, back)
			}
		}
	})
}
