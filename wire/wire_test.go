package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
	"pgregory.net/rapid"
)

func TestRowsComeBackAsTheyWereWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 200))
		rows := rapid.SliceOf(rapid.SliceOf(value)).Draw(t, "rows")
		var stream bytes.Buffer
		w := NewWriter(&stream)
		for _, row := range rows {
			w.Message(&pgproto3.DataRow{Values: row})
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		r := NewReader(iotest.HalfReader(&stream), 16, 1<<20)
		for _, row := range rows {
			frame, err := r.Next()
			if err != nil {
				t.Fatal(err)
			}
			kept := row[:len(row)/2]
			want, _ := (&pgproto3.DataRow{Values: kept}).Encode(nil)
			same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
			if !slices.EqualFunc(frame.Values(nil), row, same) || !bytes.Equal(frame.Truncate(len(kept)), want) {
				t.Fatalf("row %q came back otherwise", row)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v at the end", err)
		}
	})
}

func TestALengthAloneClaimsNoMemory(t *testing.T) {
	r := NewReader(bytes.NewReader([]byte{'Q', 0x0f, 0xff, 0xff, 0xff, 'x'}), 16, 1<<30)
	if _, err := r.Next(); !errors.Is(err, io.EOF) || len(r.buf) != 16 {
		t.Errorf("got %v with a buffer of %d bytes", err, len(r.buf))
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("B\x00\x00\x00\x0c\x00\x00\xff\xff\x00\x00\x00\x00S\x00\x00\x00\x03"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r, read := NewReader(bytes.NewReader(input), 8, 1000), 0
		for frame, err := r.Next(); err == nil; frame, err = r.Next() {
			if len(frame) > 1000 || !bytes.HasPrefix(input[read:], frame) {
				t.Fatalf("frame %q is too long, or is not the input at %d", frame, read)
			}
			read += len(frame)
			fields := frame.Fields()
			fields.CString()
			fields.Formats(nil)
			fields.Value()
			fields.OIDs(nil)
		}
	})
}
