package datum_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

const (
	textFormat   = 0
	binaryFormat = 1
)

var families = []datum.Family{
	datum.Integer, datum.Text, datum.UUID, datum.Date, datum.Timestamp, datum.Timestamptz, datum.Numeric,
}

// TestMain makes the properties repeatable. The command line can still choose a seed and a count.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	pgtest.Main(m)
}

// An oracle is a PostgreSQL session that supplies the expected results.
type oracle struct {
	t    *testing.T
	conn *pgconn.PgConn
}

type param struct {
	oid    uint32
	format int16
	value  []byte
}

func newOracle(t *testing.T) oracle {
	t.Helper()
	return oracle{t, pgtest.Connect(t, pgtest.Database(t, pgtest.Shared(t, 0)))}
}

// column returns the first column of a query's rows, in binary format.
func (o oracle) column(sql string, params ...param) ([][]byte, error) {
	var (
		oids    []uint32
		formats []int16
		values  [][]byte
	)
	for _, p := range params {
		oids, formats, values = append(oids, p.oid), append(formats, p.format), append(values, p.value)
	}
	result := o.conn.ExecParams(o.t.Context(), sql, values, oids, formats, []int16{binaryFormat}).Read()
	var column [][]byte
	for _, row := range result.Rows {
		column = append(column, row[0])
	}
	return column, result.Err
}

// value returns the one value of a query that must succeed.
func (o oracle) value(t rapid.TB, sql string, params ...param) []byte {
	t.Helper()
	column, err := o.column(sql, params...)
	if err != nil {
		t.Fatalf("%s with %+v: %v", sql, params, err)
	}
	return column[0]
}

// holds returns the value of a boolean query.
func (o oracle) holds(t rapid.TB, sql string, params ...param) bool {
	t.Helper()
	return o.value(t, sql, params...)[0] == 1
}

func (o oracle) typeOID(t rapid.TB, name string) uint32 {
	t.Helper()
	return binary.BigEndian.Uint32(o.value(t, "SELECT $1::regtype", param{value: []byte(name)}))
}

func int16Bytes(n int16) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func int32Bytes(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func int64Bytes(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func words(ns ...uint16) []byte {
	var b []byte
	for _, n := range ns {
		b = binary.BigEndian.AppendUint16(b, n)
	}
	return b
}

// Generators of valid input, by type.
var (
	matching = rapid.StringMatching

	integers = rapid.Map(
		rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64, math.MinInt32, 1 << 32})),
		func(n int64) string { return strconv.FormatInt(n, 10) })
	smallIntegers = matching(`-?[0-9]{1,4}`)
	floats        = matching(`-?(0|[0-9]\.[0-9]{1,9}(e-?[12]?[0-9])?|Infinity)|NaN`)
	numerics      = matching(`[-+]?([019]{1,12}(\.[015]{0,12})?|\.[0-9]{1,30}|[0-9]{1,40})([eE][-+]?[0-9]{1,2})?|NaN|[-+]?[iI]nf(inity)?`)
	texts         = rapid.OneOf(matching(`[aB \té]{0,3}`), matching(`[ -~é日😀]{0,20}`), matching(`[a-z]{10,50}`))
	uuids         = matching(`[0-9a-fA-F]{32}|([0-9a-f]{4}-?){7}[0-9a-f]{4}|\{[08f]{8}(-[08f]{4}){3}-[08f]{12}\}`)
	dates         = matching(isoDate + `|-?infinity`)
	timestamps    = matching(isoDate + `([ T]` + isoTime + `( ?` + isoOffset + `)?)?|-?infinity`)
	instants      = matching(isoDate + `[ T]` + isoTime + ` ?` + isoOffset + `|-?Infinity`)
	intervals     = rapid.Custom(func(t *rapid.T) string {
		months := rapid.OneOf(rapid.Int32Range(-1, 1), rapid.Int32Range(math.MinInt32+1, math.MaxInt32)).Draw(t, "months")
		days := rapid.SampledFrom([]int32{0, 1, -1, 29, 30, -30, math.MaxInt32}).Draw(t, "days")
		hours := rapid.SampledFrom([]int64{0, 24, -24, 720, 2_000_000_000, -2_000_000_000}).Draw(t, "hours")
		return fmt.Sprintf("%+d months %+d days %+d hours %+d microseconds", months, days, hours, rapid.IntRange(-1, 1).Draw(t, "micros"))
	})

	keyTexts = map[datum.Family]*rapid.Generator[string]{
		datum.Integer: integers, datum.Text: texts, datum.UUID: uuids, datum.Date: dates,
		datum.Timestamp: timestamps, datum.Timestamptz: instants, datum.Numeric: numerics,
	}
)

const (
	isoDate   = `([0-9]{3}[1-9]-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(2000|2024)-(02-29|12-31))`
	isoTime   = `([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6}(000)?)?)?`
	isoOffset = `(Z|[-+](0[0-9]|1[0-5])([0-5][0-9]|(:[0-5][0-9]){1,2})?)`
)

// damaged makes a few random edits to what valid generates.
func damaged(valid *rapid.Generator[[]byte], insertions *rapid.Generator[[]byte]) *rapid.Generator[[]byte] {
	return rapid.Custom(func(t *rapid.T) []byte {
		value := valid.Draw(t, "valid")
		for range rapid.IntRange(0, 2).Draw(t, "edits") {
			from := int(rapid.Uint32().Draw(t, "at") % uint32(len(value)+1))
			to := min(from+rapid.IntRange(0, 1).Draw(t, "deleted"), len(value))
			value = append(append(value[:from:from], insertions.Draw(t, "inserted")...), value[to:]...)
		}
		return value
	})
}

func asBytes(g *rapid.Generator[string]) *rapid.Generator[[]byte] {
	return rapid.Map(g, func(s string) []byte { return []byte(s) })
}
