package demo

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestTourWorks(t *testing.T) {
	pgtest.LeavesNoFiles(t)
	ctx, interrupt := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	done := make(chan error)
	go func() {
		err := Run(ctx, "127.0.0.1:0", writer, zerolog.Nop())
		writer.Close()
		done <- err
	}()
	defer func() {
		interrupt()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()

	var printed string
	for lines := bufio.NewScanner(reader); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		if printed == "" {
			printed = regexp.MustCompile(`postgres://[^']+`).FindString(lines.Text())
		}
	}
	if printed == "" {
		t.Fatal("the demo printed no URL")
	}
	conn := pgtest.Connect(t, printed)
	for _, stop := range tour {
		if len(pgtest.Rows(t, conn, stop.sql)) == 0 {
			t.Errorf("no rows from %s", stop.sql)
		}
	}
}

func TestInterruptedStartIsClean(t *testing.T) {
	pgtest.LeavesNoFiles(t)
	for _, patience := range []time.Duration{0, 200 * time.Millisecond, 2 * time.Second} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		if err := Run(ctx, "127.0.0.1:0", io.Discard, zerolog.Nop()); err != nil {
			t.Errorf("interrupted after %s: %v", patience, err)
		}
		cancel()
	}
}

func TestBusyPortFailsFirst(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	var out strings.Builder
	err = Run(t.Context(), taken.Addr().String(), &out, zerolog.Nop())
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), "--listen") || out.Len() > 0 {
		t.Errorf("got %v after printing %q; want only an error that names --listen", err, out.String())
	}
}
