package wire

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Socket returns a connection that reads and writes like conn, at less cost.
//
// It makes raw system calls, which is safe because a call on a non-blocking socket returns at once.
// An ordinary call tells Go's scheduler that it may block. That wakes the monitor thread, and is a tenth of a short query's cost.
func Socket(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	s := &socket{TCPConn: tcp, raw: raw}
	s.receive, s.send = s.tryReceive, s.trySend
	return s
}

// A socket allows one Read and one Write at a time.
type socket struct {
	*net.TCPConn
	raw           syscall.RawConn
	in, out       transfer
	receive, send func(fd uintptr) bool // bound once, so that a call allocates nothing
}

type transfer struct {
	buf   []byte
	done  int
	errno syscall.Errno
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.in = transfer{buf: p}
	n, err := s.in.end("read", s.raw.Read(s.receive))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.out = transfer{buf: p}
	return s.out.end("write", s.raw.Write(s.send))
}

func (s *socket) tryReceive(fd uintptr) bool { return s.in.try(syscall.SYS_RECVFROM, fd, 0) }

func (s *socket) trySend(fd uintptr) bool {
	for t := &s.out; t.done < len(t.buf) && t.errno == 0; {
		if !t.try(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

// try makes one call, and reports false if the socket was not ready for it.
func (t *transfer) try(call, fd, flags uintptr) bool {
	rest := t.buf[t.done:]
	switch n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0); errno {
	case 0:
		t.done += int(n)
	case syscall.EAGAIN:
		return false
	default:
		t.errno = errno
	}
	return true
}

func (t *transfer) end(operation string, err error) (int, error) {
	t.buf = nil
	if t.errno != 0 {
		err = os.NewSyscallError(operation, t.errno)
	}
	return t.done, err
}
