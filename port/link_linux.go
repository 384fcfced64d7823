package port

import (
	"net"
	"syscall"
)

// handoverAddress is an abstract name: like the port, it belongs to the network namespace and goes with its last holder.
func handoverAddress(address net.Addr) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: "@pgshunt/" + canonical(address)}
}

func listenForSuccessor(address net.Addr) (*net.UnixListener, error) {
	return net.ListenUnix("unixpacket", handoverAddress(address))
}

func dialPredecessor(address net.Addr) (*net.UnixConn, error) {
	return net.DialUnix("unixpacket", nil, handoverAddress(address))
}

// peer returns the process and the user at the other end, as the kernel knows them.
func peer(conn *net.UnixConn) (pid, uid int, err error) {
	err = withDescriptors([]syscall.Conn{conn}, nil, func(fds []int) error {
		who, err := syscall.GetsockoptUcred(fds[0], syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		if err == nil {
			pid, uid = int(who.Pid), int(who.Uid)
		}
		return err
	})
	return pid, uid, err
}
