package copydata

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/spool"
)

func formats() []*Format {
	escaping := NewFormat(CSV)
	escaping.Escape, escaping.Header = '\\', true
	return []*Format{
		NewFormat(Text).In("UTF8"), NewFormat(Text).In("SJIS"), NewFormat(CSV).In("UTF8"), escaping.In("GBK"), NewFormat(Binary).In("UTF8"),
	}
}

// split returns the rows of a file of two columns that arrives in pieces of a size.
func split(t *testing.T, f *Format, version int, file []byte, size int) (all []Row) {
	t.Helper()
	s := NewSplitter(f, 2, version)
	drain := func() {
		for {
			rows, err := s.Split(make([]Row, 0, 3))
			if err != nil {
				t.Fatal(err)
			}
			if len(rows) == 0 {
				return
			}
			for _, row := range rows {
				if row.Bytes = bytes.Clone(row.Bytes); row.Role == Faulty { // how much of the rest has arrived varies
					row.Bytes = nil
				}
				all = append(all, row)
			}
		}
	}
	for piece := range slices.Chunk(file, size) {
		s.Feed(piece)
		drain()
	}
	s.Close()
	drain()
	return all
}

func FuzzSplit(f *testing.F) {
	for _, file := range []string{
		"1\ta\n2\t\\N\n\\.\nrest", "1\t\\x4\\101\r\n2\t\\\r\r\n\\.\r\n", "a,\"b\"\"\n\"\r\\.x,\"\\\"\"\r\n", "\x95\\\t\x83\n\\", "a\\.\n", "\\\x83\n0",
		BinaryHeader + "\x00\x02\x00\x00\x00\x01a\xff\xff\xff\xff" + BinaryTrailer,
	} {
		f.Add([]byte(file), uint8(0))
	}
	f.Fuzz(func(t *testing.T, file []byte, size uint8) {
		for _, format := range formats() {
			for _, version := range []int{15, 18} {
				rows := split(t, format, version, file, len(file)+1)
				if cut := split(t, format, version, file, int(size)+1); fmt.Sprint(cut) != fmt.Sprint(rows) {
					t.Fatalf("in pieces it gave %v, and whole %v", cut, rows)
				}
				var joined []byte
				for _, row := range rows {
					if joined = append(joined, row.Bytes...); row.Role == Data {
						requireValuesSurvive(t, format, row)
					}
				}
				if !bytes.HasPrefix(file, joined) {
					t.Fatalf("the rows %q are not the start of the file", joined)
				}
			}
		}
	})
}

// requireValuesSurvive requires each of a row's values to read the same once it has been written again.
func requireValuesSurvive(t *testing.T, f *Format, row Row) {
	t.Helper()
	for _, field := range f.Fields(nil, &row) {
		value := f.Value(field, Force{}, new([]byte))
		if slices.ContainsFunc(value, func(c byte) bool { return f.leads[c] }) { // it may hold half a character
			continue
		}
		written, err := f.AppendField([]byte{}, value)
		if again := f.Value(written, Force{}, new([]byte)); err != nil || !bytes.Equal(again, value) || (again == nil) != (value == nil) {
			t.Fatalf("%q was written as %q and read as %q: %v", value, written, again, err)
		}
	}
}

func TestLineMapBeyondItsMemory(t *testing.T) {
	entries := spool.NewBudget(0).New()
	defer entries.Close()
	lines := NewLineMap(NewFormat(Text).In("UTF8"), "t1", 0, entries)
	const rows, stride = 50_000, 300
	for i := range int64(rows) {
		if err := lines.Add(&Row{Line: stride * (i + 1)}); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range [][2]int64{{rows, rows * stride}, {1, stride}, {7, 7 * stride}, {rows + 1, rows*stride + 6}} {
		const context = "PL/pgSQL function f() line 3\nCOPY t1, Zeile %d: »9«"
		report := &pgconn.PgError{Where: fmt.Sprintf(context, c[0])}
		if line, err := lines.Restate(report, rows*stride+5); err != nil || line != c[1] || report.Where != fmt.Sprintf(context, c[1]) {
			t.Errorf("line %d became %d in %q, want %d: %v", c[0], line, report.Where, c[1], err)
		}
	}
}
