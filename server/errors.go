package server

import (
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

var errMalformed = sqlerr.New(pgerrcode.ProtocolViolation, "invalid message format", "")
var errFormatCode = sqlerr.New(pgerrcode.InvalidParameterValue, "unsupported format code", "Use 0 for text and 1 for binary.")

func errProtocol(format string, args ...any) error {
	return sqlerr.New(pgerrcode.ProtocolViolation, fmt.Sprintf(format, args...), "")
}

func errResultFormats(formats int, d wire.Description) error {
	return errProtocol("bind message has %d result formats but query has %d columns", formats, len(d.Columns))
}

func errNoPortal(name []byte) error {
	return sqlerr.New(pgerrcode.InvalidCursorName, fmt.Sprintf("portal %q does not exist", name), "")
}

func errTooMany(what string) error {
	return sqlerr.New(pgerrcode.ProgramLimitExceeded,
		fmt.Sprintf("a session may have %d %s at most, of %d MiB in all", MaxPrepared, what, MaxPreparedSize>>20),
		"Close those that are no longer needed.")
}

func errTooManyClients(limit int) error {
	return sqlerr.New(pgerrcode.TooManyConnections, "sorry, too many clients already",
		fmt.Sprintf("The router serves %d. Close some connections, or raise --max-clients.", limit))
}
