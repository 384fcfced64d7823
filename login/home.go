package login

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// logInAtHome has home decide on d's identity. On success the handshake holds the connection and one of the gate's slots.
func (h *handshake) logInAtHome(ctx context.Context, d *dialer) error {
	slots := h.gate.homeSlots
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	home, err := connect(ctx, d)
	if err != nil {
		slots.Release(1)
		return err
	}
	h.Identity, h.Home = d.id, home
	h.releaseHome = sync.OnceFunc(func() {
		closeAndWait(home)
		slots.Release(1)
	})
	return nil
}

func (h *handshake) homeDialer(id *Identity) *dialer {
	return &dialer{base: h.gate.config.Home, id: id, params: h.Params}
}

func connect(ctx context.Context, d *dialer) (*pgconn.PgConn, error) {
	conn, err := d.dial(ctx)
	if err == nil {
		return pgconn.Construct(conn)
	}
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		return nil, err
	}
	return nil, errHomeUnavailable(err)
}

// closeAndWait closes conn and waits for its backend to exit, so that the backend no longer counts
// against the role's connection limit when the session's first statement needs one.
func closeAndWait(conn *pgconn.PgConn) {
	if conn.IsClosed() {
		return
	}
	// Whatever fails here, the connection ends.
	socket := conn.Conn()
	_ = socket.SetDeadline(time.Now().Add(closeTimeout))
	_ = send(socket, &pgproto3.Terminate{})
	_, _ = io.Copy(io.Discard, socket)
	_ = conn.Close(context.Background())
}
