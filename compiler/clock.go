package compiler

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxTypingTrips bounds how often home describes one statement to find the types of its strings.
	maxTypingTrips = 64
	// maxTypedAtOnce keeps the parameters of such a statement within what the protocol can count.
	maxTypedAtOnce = 1 << 15
)

// holdsTimesSQL gives those of some types that are dates or times, or are made of them.
const holdsTimesSQL = `WITH RECURSIVE parts (whole, part) AS (
		SELECT t::pg_catalog.oid, t::pg_catalog.oid FROM pg_catalog.json_array_elements_text(%s) t
		UNION
		SELECT whole, inner_type FROM parts JOIN pg_catalog.pg_type t ON t.oid = part, LATERAL (
			VALUES (t.typbasetype), (t.typelem)
			UNION ALL SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
			UNION ALL SELECT rngsubtype FROM pg_catalog.pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) i (inner_type))
	SELECT pg_catalog.convert_to(pg_catalog.to_json(ARRAY(
		SELECT whole::pg_catalog.int8 FROM parts JOIN pg_catalog.pg_type t ON t.oid = part
		WHERE t.typcategory = 'D'))::pg_catalog.text, 'UTF8')`

// typeClockStrings returns, by ordinal, the types of those strings such as 'today' that PostgreSQL reads as times.
// Those that it reads as mere words become the shape's PlainStrings. One whose type cannot be told is in neither group.
func (c *compilation) typeClockStrings(tree *pg.Node, params []uint32) (map[int]uint32, error) {
	if !c.Shape.ReadsClock {
		return nil, nil
	}
	strings := c.Shape.ClockStrings()
	t := stringTyper{home: c.Home, params: params, text: c.Shape.StringsAsParams(tree, len(params)+1), types: map[int]uint32{}}
	if err := t.learn(strings); err != nil {
		return nil, err
	}
	times, err := t.timeTypes()
	if err != nil {
		return nil, err
	}
	c.Shape.PlainStrings = map[int]string{}
	castLater := parser.MayCastToTime(tree)
	for _, s := range strings {
		if oid, known := t.types[s.Ordinal]; known && !slices.Contains(times, oid) {
			delete(t.types, s.Ordinal)
			if !castLater {
				c.Shape.PlainStrings[s.Start] = string(s.Value)
			}
		}
	}
	return t.types, nil
}

// A stringTyper has home describe a statement with parameters in place of some strings.
type stringTyper struct {
	home   Home
	params []uint32
	text   func([]parser.ClockString) []byte
	types  map[int]uint32 // by ordinal
	trips  int
}

// learn finds the types of some strings. If some cannot be parameters, it finds them by halving.
func (t *stringTyper) learn(strings []parser.ClockString) error {
	if len(strings) == 0 || t.trips == maxTypingTrips {
		return nil
	}
	if len(strings) <= maxTypedAtOnce {
		if done, err := t.describe(strings); done || err != nil || len(strings) == 1 {
			return err
		}
	}
	half := len(strings) / 2
	if err := t.learn(strings[:half]); err != nil {
		return err
	}
	return t.learn(strings[half:])
}

// describe makes one trip, and reports whether that gave the types.
func (t *stringTyper) describe(strings []parser.ClockString) (done bool, err error) {
	t.trips++
	d, err := t.home.Describe(t.text(strings), t.params)
	if err == nil {
		if len(d.Params) != len(t.params)+len(strings) {
			return false, nil
		}
		for i, s := range strings {
			t.types[s.Ordinal] = d.Params[len(t.params)+i]
		}
		return true, nil
	}
	report := *sqlerr.From(err)
	switch {
	case report.Code == pgerrcode.IndeterminateDatatype && len(strings) == 1: // nothing decides its type, as in concat('now')
		t.types[strings[0].Ordinal] = pgtype.TextOID
		return true, nil
	case pgerrcode.IsSyntaxErrororAccessRuleViolation(report.Code), report.Code == pgerrcode.FeatureNotSupported:
		return false, nil
	}
	report.Position = 0
	return false, &report
}

// timeTypes returns those of the types found that may hold a date or a time.
func (t *stringTyper) timeTypes() (times []uint32, err error) {
	var asked []uint32
	for _, oid := range t.types {
		if oid != pgtype.TextOID && oid != pgtype.VarcharOID && !slices.Contains(asked, oid) {
			asked = append(asked, oid)
		}
	}
	if asked == nil {
		return nil, nil
	}
	row, err := t.home.Probe(fmt.Appendf(nil, holdsTimesSQL, quote.Literal(query.JSON(asked))), nil)
	if err == nil {
		err = json.Unmarshal(row[0], &times)
	}
	return times, err
}
