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

// enterHome has home decide on d's identity. On success the visitor holds the connection and one of the gate's slots.
func (v *visitor) enterHome(ctx context.Context, d *dialer) error {
	slots := v.gate.homeSlots
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	home, err := connect(ctx, d)
	if err != nil {
		slots.Release(1)
		return err
	}
	v.Identity, v.Home = d.id, home
	v.releaseHome = sync.OnceFunc(func() {
		hangUp(home)
		slots.Release(1)
	})
	return nil
}

func (v *visitor) homeDialer(id *Identity) *dialer {
	return &dialer{base: v.gate.config.Home, id: id, params: v.Params}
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

// hangUp closes conn and waits for its backend to exit, so that the backend no longer counts
// against the role's connection limit when the session's first statement needs one.
func hangUp(conn *pgconn.PgConn) {
	if conn.IsClosed() {
		return
	}
	// Whatever fails here, the connection ends.
	socket := conn.Conn()
	_ = socket.SetDeadline(time.Now().Add(farewellTimeout))
	_ = send(socket, &pgproto3.Terminate{})
	_, _ = io.Copy(io.Discard, socket)
	_ = conn.Close(context.Background())
}
