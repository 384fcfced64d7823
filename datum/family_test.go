package datum_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// checkKey checks that key is canonical, and equal in PostgreSQL to its source.
func checkKey(t rapid.TB, pg oracle, family datum.Family, key []byte, source param) {
	t.Helper()
	asParam := param{family.OID(), binaryFormat, key}
	if !pg.holds(t, "SELECT $1 = $2", asParam, source) {
		t.Fatalf("%s key %x is not equal to %q", family, key, source.value)
	}
	if again, ok := family.AppendBinary(nil, family.OID(), pg.value(t, "SELECT $1", asParam)); !ok || !bytes.Equal(again, key) {
		t.Fatalf("%s key %x comes back from PostgreSQL as %x, %t", family, key, again, ok)
	}
}

func TestAppendTextReadsAsPostgreSQLDoes(t *testing.T) {
	pg := newOracle(t)
	settings := rapid.SampledFrom([]string{
		"SET DateStyle = 'ISO, MDY'; SET TimeZone = 'UTC'",
		"SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kathmandu'",
		"SET DateStyle = 'German, YMD'; SET TimeZone = 'America/St_Johns'",
		"SET DateStyle = 'Postgres, DMY'; SET TimeZone = 'Pacific/Kiritimati'",
	})
	for _, family := range families {
		t.Run(family.String(), func(outer *testing.T) {
			valid := asBytes(keyTexts[family])
			rapid.Check(outer, func(t *rapid.T) {
				pgtest.Exec(outer, pg.conn, settings.Draw(t, "settings"))
				text := valid.Draw(t, "valid")
				key, ok := family.AppendText([]byte("kept"), text)
				if !ok || !bytes.HasPrefix(key, []byte("kept")) {
					t.Fatalf("got %q, %t", key, ok)
				}
				checkKey(t, pg, family, key[len("kept"):], param{family.OID(), textFormat, text})

				text = damaged(valid, asBytes(matching(`[0-9]|[-+:._ \t\v\x00TZex{}]?`))).Draw(t, "damaged")
				if key, ok = family.AppendText(nil, text); ok {
					checkKey(t, pg, family, key, param{family.OID(), textFormat, text})
				} else if key != nil {
					t.Fatalf("a refusal appended %x", key)
				}
			})
		})
	}
}

func TestAppendTextDeclinesWhatItCannotBeSureOf(t *testing.T) {
	for family, inputs := range map[datum.Family][]string{
		datum.Integer: {"", "-", "+-1", "1_000", "0x10", "1.0", "9223372036854775808", "-9223372036854775809", "99999999999999999999"},
		datum.Text:    {"a\x00", "\xff"},
		datum.UUID:    {"", " " + strings.Repeat("a", 32), "{" + strings.Repeat("a", 32), strings.Repeat("a", 32) + "-"},
		datum.Date:    {"", "today", "01/02/2026", "26-01-02", "2026-02-29", "0000-01-01", "2026-01-02 BC", "+infinity"},
		datum.Timestamp: {
			"now", "2026-01-02 24:00:01", "2026-01-02 10:00:00.0000005", "2026-01-02 10:00.5", "2026-01-02 10:00 PM",
			"2026-01-02 10:00+16", "2026-01-02 10:00:00." + strings.Repeat("0", 200),
		},
		datum.Timestamptz: {"2026-01-02", "2026-01-02 10:00", "2026-01-02 10:00 EST", "2026-01-02 10:00 Europe/Oslo"},
		datum.Numeric:     {"", ".", "e1", "1e", "1e 1", "-NaN", "1_0", "0x1", "1e200000", "1e-20000", "ınf"},
	} {
		for _, input := range inputs {
			if key, ok := family.AppendText(nil, []byte(input)); ok {
				t.Errorf("%s read %q as %x", family, input, key)
			}
		}
	}
}

func TestEqualNumericsHaveOneKey(t *testing.T) {
	for _, spellings := range [][]string{
		{"0", "-0", "0.000", "0e10", " .0 "},
		{"10000", "1e4", "010000.00", "0.1E+5"},
		{"-0.00012", "-12e-5", "-.000120"},
	} {
		want, _ := datum.Numeric.AppendText(nil, []byte(spellings[0]))
		for _, spelling := range spellings {
			if key, ok := datum.Numeric.AppendText(nil, []byte(spelling)); !ok || !bytes.Equal(key, want) {
				t.Errorf("%q is %x, %t; want %x", spelling, key, ok, want)
			}
		}
	}
}

func TestAppendBinaryReadsAnyNumericAsPostgreSQLDoes(t *testing.T) {
	pg := newOracle(t)
	rapid.Check(t, func(t *rapid.T) {
		digits := rapid.SliceOfN(rapid.SampledFrom([]uint16{0, 1, 50, 922, 1000, 9999, 10000}), 0, 6).Draw(t, "digits")
		weight := rapid.OneOf(rapid.Int16Range(-3, 5), rapid.SampledFrom([]int16{math.MinInt16, math.MaxInt16})).Draw(t, "weight")
		sign := rapid.SampledFrom([]uint16{0, 0x4000, 0, 0x4000, 0xC000, 0xD000, 0xF000, 0x8000}).Draw(t, "sign")
		scale := rapid.SampledFrom([]uint16{0, 1, 3, 4, 30, 0x3FFF, 0x4000}).Draw(t, "scale")
		value := slices.Concat(words(uint16(len(digits)), uint16(weight), sign, scale), words(digits...))
		for _, family := range []datum.Family{datum.Numeric, datum.Integer} {
			if key, ok := family.AppendBinary(nil, pgtype.NumericOID, value); ok {
				checkKey(t, pg, family, key, param{pgtype.NumericOID, binaryFormat, value})
			}
		}
	})
}

func TestIntegersAndNumericsMeet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(integers.Draw(t, "n"))
		integer, _ := datum.Integer.AppendText(nil, text)
		numeric, _ := datum.Numeric.AppendText(nil, text)
		if key, ok := datum.Numeric.AppendBinary(nil, pgtype.Int8OID, integer); !ok || !bytes.Equal(key, numeric) {
			t.Fatalf("as a numeric it is %x, %t; want %x", key, ok, numeric)
		}
		if key, ok := datum.Integer.AppendBinary(nil, pgtype.NumericOID, numeric); !ok || !bytes.Equal(key, integer) {
			t.Fatalf("as an integer it is %x, %t; want %x", key, ok, integer)
		}
	})
}

func TestAppendBinaryDeclines(t *testing.T) {
	numeric := func(text string) []byte {
		key, _ := datum.Numeric.AppendText(nil, []byte(text))
		return key
	}
	for name, c := range map[string]struct {
		family datum.Family
		oid    uint32
		value  []byte
	}{
		"a float":                  {datum.Integer, pgtype.Float8OID, int64Bytes(0)},
		"the wrong width":          {datum.Integer, pgtype.Int4OID, int16Bytes(1)},
		"a fraction":               {datum.Integer, pgtype.NumericOID, numeric("1.5")},
		"just above bigint":        {datum.Integer, pgtype.NumericOID, numeric("9223372036854775808")},
		"just below bigint":        {datum.Integer, pgtype.NumericOID, numeric("-9223372036854775809")},
		"NaN":                      {datum.Integer, pgtype.NumericOID, numeric("NaN")},
		"digits beyond the scale":  {datum.Numeric, pgtype.NumericOID, words(2, 0, 0, 1, 1, 5500)},
		"missing digits":           {datum.Numeric, pgtype.NumericOID, words(2, 0, 0, 0, 1)},
		"a blank-padded string":    {datum.Text, pgtype.BPCharOID, []byte("a ")},
		"a zero byte":              {datum.Text, pgtype.TextOID, []byte("a\x00")},
		"a short uuid":             {datum.UUID, pgtype.UUIDOID, int64Bytes(0)},
		"a timestamp with no zone": {datum.Timestamptz, pgtype.TimestampOID, int64Bytes(0)},
	} {
		if key, ok := c.family.AppendBinary(nil, c.oid, c.value); ok || key != nil {
			t.Errorf("%s gives the %s key %x", name, c.family, key)
		}
	}
}

func TestAppendBinaryKnowsTheEndsOfTime(t *testing.T) {
	pg := newOracle(t)
	check := func(family datum.Family, value []byte) {
		_, err := pg.column("SELECT $1", param{family.OID(), binaryFormat, value})
		if _, ok := family.AppendBinary(nil, family.OID(), value); ok != (err == nil) {
			t.Errorf("%s %x: accepted is %t, and PostgreSQL's error is %v", family, value, ok, err)
		}
	}
	for _, end := range []int32{math.MinInt32, -2_451_545, 2_145_031_949} {
		check(datum.Date, int32Bytes(end))
		check(datum.Date, int32Bytes(end-1))
	}
	for _, end := range []int64{math.MinInt64, -211_813_488_000_000_000, 9_223_371_331_200_000_000} {
		check(datum.Timestamp, int64Bytes(end))
		check(datum.Timestamp, int64Bytes(end-1))
	}
}

func TestTheEmptyStringIsNotNull(t *testing.T) {
	fromText, _ := datum.Text.AppendText(nil, []byte{})
	fromBinary, _ := datum.Text.AppendBinary(nil, pgtype.VarcharOID, []byte{})
	if fromText == nil || fromBinary == nil {
		t.Errorf("its keys are %#v and %#v", fromText, fromBinary)
	}
}

func TestKeysNeedNoAllocation(t *testing.T) {
	room, moreRoom, one := make([]byte, 0, 256), make([]byte, 0, 256), int64Bytes(1)
	for _, family := range families {
		for seed := range 20 {
			text := []byte(keyTexts[family].Example(seed))
			if n := testing.AllocsPerRun(5, func() {
				key, _ := family.AppendText(room, text)
				again, _ := family.AppendBinary(moreRoom, family.OID(), key)
				family.Compare(key, again)
				family.Hash(key)
				family.AppendBinary(moreRoom, pgtype.Int8OID, one)
			}); n > 0 {
				t.Errorf("%s %q: %v allocations", family, text, n)
			}
		}
	}
}

// FuzzReaders checks that no bytes cause a panic, and that every key is a fixed point.
func FuzzReaders(f *testing.F) {
	for _, family := range families {
		text := []byte(keyTexts[family].Example(1))
		key, _ := family.AppendText(nil, text)
		f.Add(text)
		f.Add(key)
	}
	f.Add([]byte(`{a,"b\"",NULL}`))
	f.Add(words(0, 1, 0, 1, 0, pgtype.Int2OID, 0, 2, 0, 1, 0, 2, 7, 0xFFFF, 0xFFFF))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, family := range families {
			check := func(key []byte, ok bool) {
				if !ok {
					return
				}
				again, ok := family.AppendBinary(nil, family.OID(), key)
				if !ok || !bytes.Equal(again, key) || family.Compare(key, again) != 0 || family.Hash(key) != family.Hash(again) {
					t.Errorf("%s key %x reads again as %x, %t", family, key, again, ok)
				}
			}
			check(family.AppendText(nil, data))
			for _, oid := range []uint32{family.OID(), pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID} {
				check(family.AppendBinary(nil, oid, data))
			}
		}
		values, _ := datum.TextElements(data)
		if _, elements, ok := datum.Elements(data); ok {
			values = slices.AppendSeq(values, elements)
		}
		if size := len(slices.Concat(values...)); size > len(data) {
			t.Errorf("%d bytes of elements came out of %d", size, len(data))
		}
	})
}
