package login

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A start-up packet begins with a protocol version or with one of these.
const (
	cancelRequestCode = 1234<<16 | 5678
	sslRequestCode    = 1234<<16 | 5679
	gssRequestCode    = 1234<<16 | 5680

	codeSize = 4
)

const (
	protocolOptionPrefix = "_pq_."
	maxNameLen           = 63
)

// readStartup settles the encryption, and reads the start-up packet or the cancel request.
func (h *handshake) readStartup(ctx context.Context) error {
	first, err := readByte(h.Conn)
	if err != nil {
		return err
	}
	replay := &replayConn{Conn: h.Conn, taken: []byte{first}}
	if first == tlsHandshakeRecord {
		if err := h.startDirectTLS(ctx, replay); err != nil {
			return err
		}
		replay = &replayConn{Conn: h.Conn}
	}
	packet, err := readBody(replay, maxStartupLen)

	// Each kind of encryption may be asked for once, and none inside TLS.
	for answered := map[uint32]bool{}; err == nil; packet, err = readBody(h.Conn, maxStartupLen) {
		if len(packet) < codeSize {
			return errProtocol("invalid length of startup packet")
		}
		switch code := binary.BigEndian.Uint32(packet); {
		case code == cancelRequestCode:
			return h.readCancel(packet)
		case (code == sslRequestCode || code == gssRequestCode) && !answered[code] && !h.client.TLS:
			answered[code] = true
			if err := h.answerEncryption(ctx, code); err != nil {
				return err
			}
		default:
			return h.readParams(code, string(packet[codeSize:]))
		}
	}
	return err
}

func (h *handshake) readCancel(packet []byte) error {
	h.Cancel = new(pgproto3.CancelRequest)
	return h.Cancel.Decode(packet)
}

func (h *handshake) answerEncryption(ctx context.Context, code uint32) error {
	if code == gssRequestCode || h.tls == nil {
		_, err := h.Conn.Write([]byte{'N'})
		return err
	}
	if _, err := h.Conn.Write([]byte{'S'}); err != nil {
		return err
	}
	return h.startTLS(ctx, h.Conn)
}

func (h *handshake) readParams(version uint32, list string) error {
	if version>>16 != pgproto3.ProtocolVersion30>>16 {
		return errProtocolVersion(version)
	}
	params, options, err := parseParams(list)
	if err != nil {
		return err
	}
	if h.Protocol = min(version, pgproto3.ProtocolVersion32); version != h.Protocol || len(options) > 0 {
		offer := &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: h.Protocol, UnrecognizedOptions: options}
		if err := send(h.Conn, offer); err != nil {
			return err
		}
	}

	h.client.Role = clipName(params["user"])
	h.client.Database = cmp.Or(clipName(params["database"]), h.client.Role)
	if h.client.Role == "" {
		return errNoUser()
	}
	if value, set := params["replication"]; set && !isFalse(value) {
		return errReplication()
	}
	for _, name := range []string{"user", "database", "replication"} {
		delete(params, name)
	}
	h.Params = params
	return nil
}

// parseParams splits a start-up packet's list into parameters and the names of protocol options.
// pgproto3 cannot be used, as it refuses the minor versions that it does not know.
func parseParams(list string) (params map[string]string, options []string, err error) {
	params = map[string]string{}
	for list != "\x00" {
		name, rest, _ := strings.Cut(list, "\x00")
		value, rest, terminated := strings.Cut(rest, "\x00")
		if name == "" || !terminated {
			return nil, nil, errProtocol("invalid startup packet layout")
		}
		if strings.HasPrefix(name, protocolOptionPrefix) {
			options = append(options, name)
		} else {
			params[name] = value
		}
		list = rest
	}
	return params, options, nil
}

// clipName cuts a name as home will, so that a longer spelling cannot slip past a rule.
func clipName(name string) string { return name[:min(len(name), maxNameLen)] }

// isFalse reports whether PostgreSQL reads value as the Boolean false.
func isFalse(value string) bool {
	return slices.Contains([]string{"f", "fa", "fal", "fals", "false", "n", "no", "of", "off", "0"}, strings.ToLower(value))
}
