//go:build !linux

package port

import (
	"errors"
	"net"
)

var errNeedsLinux = errors.New("taking over a port needs Linux")

func listenForSuccessor(net.Addr) (*net.UnixListener, error) { return nil, nil }
func dialPredecessor(net.Addr) (*net.UnixConn, error)        { return nil, errNeedsLinux }
func peer(*net.UnixConn) (pid, uid int, err error)           { return 0, 0, errNeedsLinux }
