package wire

import (
	"bytes"
	"encoding/binary"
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
			if !slices.EqualFunc(frame.Values(nil), row, same) || !bytes.Equal(frame.Truncate(len(kept), frame.Offset(len(kept))), want) {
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

func TestOnlyWhatIsUnsentIsRetracted(t *testing.T) {
	var stream bytes.Buffer
	w := NewWriter(&stream)
	first := w.Mark()
	w.Empty(ParseComplete)
	_ = w.Flush() // a buffer cannot fail
	second := w.Mark()
	w.Empty(BindComplete)
	if w.Retract(first) || !w.Retract(second) || w.Flush() != nil || stream.String() != "1\x00\x00\x00\x04" {
		t.Errorf("sent %q", stream.String())
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("B\x00\x00\x00\x0c\x00\x00\xff\xff\x00\x00\x00\x00S\x00\x00\x00\x03"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r, read := NewReader(iotest.HalfReader(bytes.NewReader(input)), 8, 1000), 0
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
			r.SetSize(5 + int(frame.Type()))
		}
		if rest := input[read:]; len(rest) >= headerSize {
			if size := 1 + int(binary.BigEndian.Uint32(rest[1:])); headerSize <= size && size <= min(1000, len(rest)) {
				t.Fatalf("the frame at %d was not read", read)
			}
		}
	})
}
