package port

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// answerTimeout bounds the wait for the other router's answer.
const answerTimeout = 10 * time.Second

// A message is one packet between two routers. They may be of different versions, so fields are only ever added.
//
//	successor                    predecessor
//	{Home, Metrics}        →
//	                       ←     {Refusal}, or {} with the sockets: offers, clients and perhaps metrics
//	{}                     →     stops accepting
//	starts accepting       ←     {}
//	{Cancel}               →     any number of times
//	                       ←     {}
type message struct {
	Home    string                  `json:"home,omitempty"`
	Metrics string                  `json:"metrics,omitempty"`
	Refusal string                  `json:"refusal,omitempty"`
	Cancel  *pgproto3.CancelRequest `json:"cancel,omitempty"`
}

const (
	maxMessageSize = 4 << 10
	maxSockets     = 3
)

// A link joins two routers.
type link struct{ *net.UnixConn }

// checkPeer requires the other end to run as this user. Anybody may connect to the name, or take it.
func (l link) checkPeer() (pid int, err error) {
	pid, uid, err := peer(l.UnixConn)
	if own := os.Geteuid(); err == nil && uid != own {
		err = fmt.Errorf("process %d runs as user %d, and process %d as user %d", pid, uid, os.Getpid(), own)
	}
	return pid, err
}

func (l link) send(m message, sockets ...syscall.Conn) error {
	packet, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return withDescriptors(sockets, nil, func(fds []int) error {
		var rights []byte
		if fds != nil {
			rights = syscall.UnixRights(fds...)
		}
		_, _, err := l.WriteMsgUnix(packet, rights, nil)
		return err
	})
}

// withDescriptors calls use with fds and those of the sockets, which stay open and non-blocking meanwhile.
func withDescriptors(sockets []syscall.Conn, fds []int, use func([]int) error) error {
	if len(sockets) == 0 {
		return use(fds)
	}
	raw, err := sockets[0].SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = withDescriptors(sockets[1:], append(fds, int(fd)), use) })
	return errors.Join(closed, err)
}

func (l link) receive() (message, error) {
	packet := make([]byte, maxMessageSize)
	var m message
	size, err := l.Read(packet)
	if err == nil {
		err = json.Unmarshal(packet[:size], &m)
	}
	return m, err
}

// receiveListeners returns a message and the sockets that came with it. The caller must close them, even after an error.
func (l link) receiveListeners() (m message, listeners []net.Listener, err error) {
	packet, control := make([]byte, maxMessageSize), make([]byte, syscall.CmsgSpace(4*maxSockets))
	size, controlSize, _, _, err := l.ReadMsgUnix(packet, control)
	if err != nil {
		return m, nil, err
	}
	headers, err := syscall.ParseSocketControlMessage(control[:controlSize])
	var fds []int
	if len(headers) > 0 {
		fds, err = syscall.ParseUnixRights(&headers[0])
	}
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		listener, failure := net.FileListener(file)
		if err = errors.Join(err, failure, file.Close()); failure == nil {
			listeners = append(listeners, listener)
		}
	}
	err = errors.Join(err, json.Unmarshal(packet[:size], &m))
	return m, listeners, err
}
