package parser

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

var bulkCells = []string{
	"1", "007", "-5", "-0", "- 5", "2147483647", "2147483648", "-2147483648", "99999999999", "1.50", "-1e3", "0x1F", "''", "'a''b'", "'é'",
	"'a'\n'b'", "'a\nb'", `E'\\'`, "'now'", "$$x$$", "$1", "$2::uuid", "NULL", "true", "FALSE", "default", "'1'::int", "-1::int8",
	"'x'::char", "'1'::int[]", "1::double precision", "now()", "(1)", "(1, 2)", "(1) + 2", "1 /* , */", "ARRAY[1, 2, 3]", "a IN (1, 2, 3)", "",
}

func TestBulkListsParseAsAnyOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.SampledFrom(rapid.SliceOfN(rapid.SampledFrom(bulkCells), 1, 4).Draw(t, "cells"))
		cells := rapid.Map(rapid.SliceOfN(cell, 1, 8), func(all []string) string { return strings.Join(all, ", ") })
		list, rows := cells.Draw(t, "list"), "("+strings.Join(rapid.SliceOfN(cells, 1, 6).Draw(t, "rows"), "),\n(")+")"
		text := strings.NewReplacer("LIST", list, "ROWS", rows).Replace(rapid.SampledFrom([]string{
			"SELECT a IN (LIST), b NOT IN (LIST), ARRAY[LIST]", "INSERT INTO t VALUES ROWS RETURNING 1, 2, 3", "SELECT (VALUES ROWS), ROWS",
			"SELECT position(a IN (LIST))", "SELECT t.values ROWS", "CREATE TABLE p PARTITION OF t FOR VALUES IN (LIST)",
			"SELECT * FROM (VALUES ROWS ORDER BY 1, ROWS) v", "SELECT a IN (SELECT LIST)", "SELECT a IN (VALUES ROWS)",
		}).Draw(t, "form")) + strings.Repeat(" ", minBulkText)
		var shape, briefly Shape
		if err := shape.Scan([]byte(text), true); err != nil {
			t.Fatal(err)
		}
		want, wantErr := Parse(&shape)
		got, brief, err := ParseBulk(&shape)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(canonical(got[0]), canonical(want[0])) {
			t.Fatalf("got %v, %v\nwant %v, %v", got, err, want, wantErr)
		}
		if err != nil {
			return
		}
		Lift(got[0], &shape)
		Lift(want[0], &shape)
		if !proto.Equal(canonical(got[0]), canonical(want[0])) {
			t.Fatalf("with its literals lifted, got %v\nwant %v", got, want)
		}
		if err := briefly.Scan(brief, true); err != nil {
			t.Fatal(err)
		}
		if _, err := Parse(&briefly); err != nil {
			t.Fatalf("%s: %v", brief, err)
		}
	})
}

func TestTheBriefTextKeepsEachFormAndEachParameter(t *testing.T) {
	var shape Shape
	padding := strings.Repeat(" ", minBulkText)
	if err := shape.Scan([]byte("VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, NULL), (5, NULL), (6, $1), (7, $2), (8, 'd')"+padding), true); err != nil {
		t.Fatal(err)
	}
	const want = "VALUES (1, 'a'), (2, 'b'), (4, NULL), (6, $1), (7, $2)"
	if _, brief, err := ParseBulk(&shape); err != nil || string(brief) != want+padding {
		t.Errorf("got %q, %v", strings.TrimSpace(string(brief)), err)
	}
}
