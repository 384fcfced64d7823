package pool

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/wire"
)

// A mockLeader connects to a server that takes a millisecond for a batch, and never finishes one with a query that says "blocked".
type mockLeader struct{ conn *Conn }

func (m *mockLeader) Connect() (*Conn, bool, error) {
	near, far := net.Pipe()
	go func() {
		in, out, blocked := wire.NewReader(far, 1024, 1<<20), wire.NewWriter(far), false
		for frame, err := in.Next(); err == nil; frame, err = in.Next() {
			switch blocked = blocked || bytes.Contains(frame, []byte("blocked")); {
			case blocked:
			case frame.Type() == wire.Execute:
				out.Begin(wire.CommandComplete).CString("SELECT 0").End()
			case frame.Type() == wire.Sync:
				time.Sleep(time.Millisecond)
				out.Header(wire.ReadyForQuery, 1).Byte('I')
				_ = out.Flush()
			}
		}
	}()
	m.conn = &Conn{Conn: backend.New(&pgconn.HijackedConn{Conn: near}, "mock")}
	time.AfterFunc(time.Second, func() { near.Close() })
	return m.conn, true, nil
}

func (*mockLeader) Disconnect() {}

// The clock is synctest's, so the test measures the batcher's rules and not the machine.
func TestNoReadWaitsTenMillisecondsForABlockedOne(t *testing.T) {
	const readers = 200
	for blockedAt := range readers {
		synctest.Test(t, func(t *testing.T) {
			batcher := &Batcher{meanFollowers: maxBatchReads}
			var all sync.WaitGroup
			for i := range readers {
				time.Sleep(25 * time.Microsecond)
				all.Go(func() {
					read, began := &SharedRead{Read: backend.Read{Request: backend.Request{SQL: []byte("quick")}}}, time.Now()
					if i == blockedAt {
						read.Request.SQL = []byte("blocked")
					}
					answered, err := batcher.Do(read, &mockLeader{})
					switch took := time.Since(began); {
					case i == blockedAt && answered:
						t.Error("the blocked read was answered")
					case i != blockedAt && (err != nil || took >= 10*time.Millisecond):
						t.Errorf("with read %d blocked, read %d took %s and gave %v", blockedAt, i, took, err)
					}
				})
			}
			all.Wait()
			time.Sleep(time.Second)
		})
	}
}
