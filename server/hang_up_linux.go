package server

import "golang.org/x/sys/unix"

// pollHangUp is the event of a peer that will send no more.
const pollHangUp = unix.POLLRDHUP
