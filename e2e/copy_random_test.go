package e2e

import (
	"io"
	"maps"
	"math/rand"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// randomLoad returns what follows COPY's table, and a file that is mostly right for that.
func randomLoad(dice *rand.Rand) (rest string, file frames) {
	pick := func(choices ...string) string { return choices[dice.Intn(len(choices))] }
	csv, delimiter, null, ending := dice.Intn(2) == 0, pick("\t", ",", "|"), pick(`\N`, "", "a"), pick("\n", "\n", "\r\n", "\r")
	options := "DELIMITER '" + delimiter + "', NULL '" + null + "'"
	values := map[string][]string{
		"id":    {"1", "2", "3", "-4", " 5", "+6 ", "007", null},
		"name":  {"a", "b", "é", "", "a       ", "abcdefgh ", null},
		"price": {"1", "1.04", "0.96", "2.5e1", "NaN", null},
		"at":    {"2026-01-01", "2026-01-02T00:00:00Z", "2026-01-02 23:59:59.5+00", "Jan 3 2026", "infinity", null},
		"n":     {"50", "51", "52"},
	}
	columns := slices.Sorted(maps.Keys(values))
	dice.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	columns = columns[:1+dice.Intn(len(columns))]
	if csv {
		escape := pick(`"`, `\`)
		options += ", FORMAT csv, ESCAPE '" + escape + "'" + pick("", "", ", FORCE_NULL ("+columns[0]+")", ", FORCE_NOT_NULL ("+columns[0]+")")
		values["id"] = append(values["id"], `"8"`, `"1"0`)
		values["name"] = append(values["name"], `""`, `"a"`, `"a`+escape+`"b"`, "\"a\nb\"", "\"\r\n\r\"", `"`+delimiter+`"`, "\"\n\\.\n\"", `\.x`)
	} else {
		values["id"] = append(values["id"], `\061`, `\x32`)
		values["name"] = append(values["name"], `\\.`, `\a`, `\n\t`, "\\\n", `\`+delimiter, `\303\251`, `\xg`, `\1011`, `"`)
	}

	var text strings.Builder
	if header := pick("false", "false", "true", "match"); header != "false" {
		options += ", HEADER " + header
		text.WriteString(strings.Join(columns, delimiter) + ending)
	}
	for range dice.Intn(12) {
		fields := make([]string, len(columns))
		for i, column := range columns {
			if fields[i] = pick(values[column]...); dice.Intn(40) == 0 {
				fields[i] = pick("13", "too long a value", "\n", "\r", "\r\n", delimiter, `"`, `\`, `\.`, `\.`+ending, `\.`+"\n", "1\x00")
			}
		}
		text.WriteString(strings.Join(fields, delimiter) + ending)
	}
	file = frames{strings.TrimSuffix(text.String(), pick("", ending)) + pick("", "", "", `\.`+ending), 1 + dice.Intn(40), io.EOF}
	return "(" + strings.Join(columns, ", ") + ") FROM STDIN (" + options + ")", file
}

func TestRandomFilesLoadAsOnOnePostgreSQL(t *testing.T) {
	t.Parallel()
	r, tables := everyLayout(t), slices.Sorted(maps.Keys(copyLayouts))
	loadsAlike := func(seed int64) bool {
		dice := rand.New(rand.NewSource(seed))
		rest, file := randomLoad(dice)
		r.sameLoad(t, tables[dice.Intn(len(tables))], rest, file)
		return !t.Failed()
	}
	pgtest.Must(t, quick.Check(loadsAlike, &quick.Config{MaxCountScale: 3, Rand: rand.New(rand.NewSource(1))}))
}
