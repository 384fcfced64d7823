package login

import (
	"bytes"
	"crypto/md5"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/login/internal/scram"
)

// authenticate sends the start-up packet and answers the server, up to and including AuthenticationOk.
func (d *dialer) authenticate(params map[string]string) error {
	startup := &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: params}
	request, err := exchange[pgproto3.BackendMessage](d, startup)
	if err != nil {
		return d.explainPeer(err)
	}
	if _, granted := request.(*pgproto3.AuthenticationOk); granted {
		return d.acceptTrust()
	}
	d.asked = true
	switch request := request.(type) {
	case *pgproto3.AuthenticationSASL:
		return d.answerSCRAM(request.AuthMechanisms)
	case *pgproto3.AuthenticationMD5Password:
		return d.answerMD5(request.Salt)
	case *pgproto3.AuthenticationCleartextPassword:
		return d.answerPassword()
	}
	return errServerMethod(d.address, d.id.Role)
}

// acceptTrust decides on a login that the server has granted unasked.
func (d *dialer) acceptTrust() error {
	switch {
	case d.network == "unix": // peer and trust look the same from here
		return errUnixSocket(d.address, d.id.Role)
	case d.mustCheck:
		return errUnchecked(d.id.Role)
	}
	return d.checkPolicy("none", false)
}

// explainPeer adds the way out to a refusal that was meant for the router's OS user.
func (d *dialer) explainPeer(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && d.network == "unix" && refusal.Routine == "auth_failed" {
		refusal.Hint = unixSocketHint
	}
	return err
}

func (d *dialer) answerSCRAM(offered []string) error {
	client, err := scram.NewClient(offered, d.binding())
	if err != nil {
		return errServerMethod(d.address, d.id.Role)
	}
	if err := d.checkPolicy("scram-sha-256", client.Mechanism == scram.MechanismPlus); err != nil {
		return err
	}
	if d.id.proof() == (proof{}) {
		return errNoProof(d.address, d.id.Role)
	}

	first := &pgproto3.SASLInitialResponse{AuthMechanism: client.Mechanism, Data: []byte(client.First())}
	challenge, err := exchange[*pgproto3.AuthenticationSASLContinue](d, first)
	if err != nil {
		return err
	}
	salting, err := client.ReadChallenge(string(challenge.Data))
	if err != nil {
		return err
	}
	keys, err := d.keys(salting)
	if err != nil {
		return err
	}
	signature, err := exchange[*pgproto3.AuthenticationSASLFinal](d, &pgproto3.SASLResponse{Data: []byte(client.Prove(keys))})
	if err != nil {
		return err
	}
	if err := client.CheckSignature(string(signature.Data)); err != nil {
		return err
	}
	_, err = receive[*pgproto3.AuthenticationOk](d)
	return err
}

func (d *dialer) binding() []byte {
	conn, ok := d.conn.(*tls.Conn)
	if !ok || d.base.ChannelBinding == "disable" {
		return nil
	}
	return scram.Binding(conn.ConnectionState().PeerCertificates[0]) // never empty on the client's side
}

func (d *dialer) keys(salting scram.Salting) (*scram.Keys, error) {
	switch p := d.id.proof(); {
	case p.keys == nil:
		return scram.Derive(p.password, salting)
	case p.keys.Equal(salting):
		return p.keys, nil
	}
	return nil, errVerifierDiffers(d.address, d.id.Role)
}

func (d *dialer) answerMD5(salt [4]byte) error {
	password, err := d.password("md5")
	if err != nil {
		return err
	}
	answer := "md5" + hexMD5(hexMD5(password+d.id.Role)+string(salt[:]))
	_, err = exchange[*pgproto3.AuthenticationOk](d, &pgproto3.PasswordMessage{Password: answer})
	return err
}

func hexMD5(s string) string {
	sum := md5.Sum([]byte(s))
	return hex.EncodeToString(sum[:])
}

func (d *dialer) answerPassword() error {
	password, err := d.password("password")
	if err != nil {
		return err
	}
	if _, ok := d.conn.(*tls.Conn); !ok {
		return errServerWantsClear(d.address, d.id.Role)
	}
	_, err = exchange[*pgproto3.AuthenticationOk](d, &pgproto3.PasswordMessage{Password: password})
	return err
}

// password returns the password for a method that keys cannot answer.
func (d *dialer) password(method string) (string, error) {
	if err := d.checkPolicy(method, false); err != nil {
		return "", err
	}
	switch p := d.id.proof(); {
	case p.password != "":
		return p.password, nil
	case p.keys != nil:
		return "", errKeysOnly(d.address, d.id.Role, method)
	}
	return "", errNoProof(d.address, d.id.Role)
}

// checkPolicy applies libpq's channel_binding and require_auth, which guard against a false server.
func (d *dialer) checkPolicy(method string, bound bool) error {
	if d.base.ChannelBinding == "require" && !bound {
		return errPolicy(d.address, method, "channel_binding=require")
	}
	policy := d.base.RequireAuth
	listed := strings.FieldsFunc(policy, func(r rune) bool { return strings.ContainsRune(",! \t", r) })
	if forbids := strings.Contains(policy, "!"); policy != "" && slices.Contains(listed, method) == forbids {
		return errPolicy(d.address, method, "require_auth="+policy)
	}
	return nil
}

// exchange sends msg and returns the server's reply, which must be an M.
func exchange[M pgproto3.BackendMessage](d *dialer, msg pgproto3.FrontendMessage) (reply M, err error) {
	if err := send(d.conn, msg); err != nil {
		return reply, err
	}
	return receive[M](d)
}

// receive returns the server's next message other than a notice, which must be an M.
func receive[M pgproto3.BackendMessage](d *dialer) (reply M, err error) {
	for {
		msg, err := d.readMessage()
		if err != nil {
			return reply, err
		}
		switch msg := msg.(type) {
		case *pgproto3.NoticeResponse:
		case *pgproto3.ErrorResponse:
			return reply, pgconn.ErrorResponseToPgError(msg)
		case M:
			return msg, nil
		default:
			return reply, fmt.Errorf("the server sent %T in place of %T", msg, reply)
		}
	}
}

func (d *dialer) readMessage() (pgproto3.BackendMessage, error) {
	kind, err := readByte(d.conn)
	if err != nil {
		return nil, err
	}
	if !strings.ContainsRune("REN", rune(kind)) {
		return nil, errors.New("the server does not answer as PostgreSQL does")
	}
	body, err := readBody(d.conn, maxServerLen)
	if err != nil {
		return nil, err
	}
	header := binary.BigEndian.AppendUint32([]byte{kind}, uint32(lengthSize+len(body)))
	return pgproto3.NewFrontend(bytes.NewReader(append(header, body...)), nil).Receive()
}
