//go:build !linux

package wire

import "net"

// Socket returns conn. Only Linux has a cheaper way to read and write.
func Socket(conn net.Conn) net.Conn { return conn }
