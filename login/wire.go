package login

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// The handshake reads exact lengths, and not through pgproto3's buffers, so that it consumes no byte past its end.

const (
	lengthSize = 4

	maxStartupLen = 10_000 // PostgreSQL's limit
	maxAuthLen    = 8192   // has room for the tokens that cloud services use as passwords
	maxServerLen  = 30_000 // libpq's limit on an error during start-up
)

// readBody reads a length that counts itself, and then the bytes that it announces.
func readBody(r io.Reader, limit uint32) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length < lengthSize || length > limit {
		return nil, errMessageLength(length, limit)
	}
	body := make([]byte, length-lengthSize)
	_, err := io.ReadFull(r, body)
	return body, err
}

func readByte(r io.Reader) (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}

func send(w io.Writer, msg pgproto3.Message) error {
	frame, err := msg.Encode(nil)
	if err != nil {
		return err
	}
	_, err = w.Write(frame)
	return err
}

// withContext runs talk, and makes conn's reads and writes fail if ctx ends meanwhile.
// In that case it returns ctx's cause, whatever talk did, as conn is left with a deadline in the past.
func withContext(ctx context.Context, conn net.Conn, talk func() error) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Unix(1, 0)) // fails only if conn is closed, which interrupts too
		close(interrupted)
	})
	err := talk()
	if !stop() {
		<-interrupted
		return context.Cause(ctx)
	}
	return err
}

// replayConn gives back bytes that were taken from a connection, before the rest.
type replayConn struct {
	net.Conn
	taken []byte
}

func (c *replayConn) Read(p []byte) (int, error) {
	if len(c.taken) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.taken)
	c.taken = c.taken[n:]
	return n, nil
}
