package server

import (
	"iter"

	"github.com/pgshunt/pgshunt/wire"
)

// copyBufferSize is what is read from a client at a time while it sends the data of a COPY.
const copyBufferSize = 256 << 10

var copyUnfinished = wire.AppendFrame(nil, wire.CopyFail, []byte("the client did not finish its data\x00"))

// CopyIn sends a CopyInResponse, and gives the client's data up to and including CopyDone or CopyFail.
func (c *client) CopyIn(response wire.Frame) iter.Seq[wire.Frame] {
	c.out.Frame(response)
	_ = c.out.Flush() // if the client is gone, the read fails too
	return func(yield func(wire.Frame) bool) {
		c.in.SetSize(copyBufferSize)
		defer c.in.SetSize(readBufferSize)
		for {
			if frame := c.nextCopyFrame(); !yield(frame) || frame.Type() != wire.CopyData {
				return
			}
		}
	}
}

// nextCopyFrame gives CopyFail if the client does anything but send or finish its data.
func (c *client) nextCopyFrame() wire.Frame {
	for {
		frame, err := c.in.Next()
		if err != nil {
			return copyUnfinished
		}
		switch frame.Type() {
		case wire.CopyData, wire.CopyDone, wire.CopyFail:
			return frame
		case wire.Flush, wire.Sync:
		default:
			c.protocolErr = errProtocol("unexpected message type 0x%02X during COPY from stdin", frame.Type())
			return copyUnfinished
		}
	}
}
