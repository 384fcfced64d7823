package executor

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/wire"
)

// constantArguments returns the arguments of a stage's one call, if they can be had with no trip to home.
func (e *execution) constantArguments(s *stage.Stage) ([]remote.Value, bool) {
	if s == nil || !s.Single || len(s.Calls) != 1 {
		return nil, false
	}
	return e.constantsOf(s.Calls[0])
}

func (e *execution) constantsOf(call *stage.Call) ([]remote.Value, bool) {
	args := make([]remote.Value, len(call.Constants))
	for i, c := range call.Constants {
		arg, ok := e.constant(c)
		if arg.Format == wire.Text {
			arg.Type = call.Arguments[i].OID
		}
		args[i] = arg
		if !ok || arg.Format == wire.Binary && !remote.TakesBinary(call.Function) {
			return nil, false
		}
	}
	return args, call.Constant
}

// constant returns an argument as the client wrote it. Only a binary one has its type.
func (e *execution) constant(c stage.Constant) (v remote.Value, ok bool) {
	switch {
	case c.Joined != nil:
		return e.joined(c.Joined)
	case c.Hole == nil:
		return remote.Value{Bytes: c.Text}, true
	case c.Hole.Kind == parser.LiteralHole:
		v.Bytes, ok = e.st.Value(c.Hole.Index)
		if c.Negated && !isZero(v.Bytes) {
			v.Bytes = append([]byte{'-'}, v.Bytes...)
		}
		if !charset.ASCII(v.Bytes) {
			v.Bytes, _ = e.session.Charset().Encode(v.Bytes) // it came from the client
		}
		return v, ok
	case c.Hole.Index >= len(e.Params):
		return v, false
	}
	param := e.Params[c.Hole.Index]
	return remote.Value{Format: param.Format, Type: e.query.Script.Params[c.Hole.Index], Bytes: param.Value}, true
}

// joined returns the concatenation of some strings and integers. It leaves to home an integer that might not be valid.
func (e *execution) joined(pieces []stage.Constant) (remote.Value, bool) {
	text := []byte{}
	for _, piece := range pieces {
		v, ok := e.constant(piece)
		if !ok || v.Bytes == nil {
			return remote.Value{}, false
		}
		if !piece.Integer {
			text = append(text, v.Bytes...)
			continue
		}
		var buffer [8]byte
		key, ok := datum.Integer.AppendBinary(buffer[:0], v.Type, v.Bytes)
		if v.Format == wire.Text {
			key, ok = datum.Integer.AppendText(buffer[:0], v.Bytes)
		}
		if !ok || !fitsIntegerType(int64(binary.BigEndian.Uint64(key)), v.Type) {
			return remote.Value{}, false
		}
		text = strconv.AppendInt(text, int64(binary.BigEndian.Uint64(key)), 10)
	}
	return remote.Value{Bytes: text}, true
}

// isZero reports whether a number is zero. The literal -0 means 0, but the text "-0" read as a float is a negative zero.
func isZero(number []byte) bool {
	rest := bytes.TrimLeft(number, "0.")
	return len(rest) == 0 || rest[0] == 'e' || rest[0] == 'E'
}

func fitsIntegerType(n int64, oid uint32) bool {
	return (oid != pgtype.Int2OID || n == int64(int16(n))) && (oid != pgtype.Int4OID || n == int64(int32(n)))
}
