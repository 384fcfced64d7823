package scram

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	xdg "github.com/xdg-go/scram"
)

// The ways in which a client fails. None repeats what it sent, which may be a password.
var (
	ErrWrongProof = errors.New("wrong SCRAM proof")
	ErrBinding    = errors.New("SCRAM channel binding check failed")
	ErrMalformed  = errors.New("malformed SCRAM message")
)

// Server is the server's side of one exchange: Challenge, then Verify.
type Server struct {
	verifier     *Verifier
	binding      xdg.ChannelBinding
	conversation *xdg.ServerConversation
	transcript   string
}

// NewServer starts an exchange. It offers channel binding unless binding is nil.
func NewServer(v *Verifier, binding []byte) (*Server, error) {
	server, err := xdg.SHA256.NewServer(func(string) (xdg.StoredCredentials, error) {
		factors := xdg.KeyFactors{Salt: string(v.Salt), Iters: v.Iterations}
		return xdg.StoredCredentials{KeyFactors: factors, StoredKey: v.storedKey, ServerKey: v.serverKey}, nil
	})
	if err != nil {
		return nil, err
	}
	s := &Server{verifier: v, binding: xdg.ChannelBinding{Type: xdg.ChannelBindingTLSServerEndpoint, Data: binding}}
	s.conversation = server.NewConversationWithChannelBinding(s.binding)
	return s, nil
}

// Mechanisms lists what the client may choose, best first.
func (s *Server) Mechanisms() []string {
	if s.binding.IsSupported() {
		return []string{MechanismPlus, Mechanism}
	}
	return []string{Mechanism}
}

// Challenge answers the client's first message.
func (s *Server) Challenge(mechanism, first string) (string, error) {
	if !slices.Contains(s.Mechanisms(), mechanism) || strings.HasPrefix(first, "p=") != (mechanism == MechanismPlus) {
		return "", ErrMalformed
	}
	challenge, err := s.step(first)
	if err != nil {
		return "", err
	}
	if s.conversation.AuthzID() != "" {
		return "", ErrMalformed
	}
	bare := strings.SplitN(first, ",", 3)[2] // step has checked the form
	s.transcript = bare + "," + challenge
	return challenge, nil
}

// Verify checks the client's final message. It returns the server's own, and the keys that the client has shown.
func (s *Server) Verify(final string) (signature string, keys *Keys, err error) {
	if signature, err = s.step(final); err != nil {
		return "", nil, err
	}
	proofAt := strings.LastIndex(final, ",p=") // step has checked the form
	proof, err := base64.StdEncoding.DecodeString(final[proofAt+len(",p="):])
	if err != nil {
		return "", nil, ErrMalformed
	}
	clientKey := mask(proof, s.verifier.storedKey, s.transcript+","+final[:proofAt])
	return signature, &Keys{Salting: s.verifier.Salting, Client: clientKey, Server: s.verifier.serverKey}, nil
}

func (s *Server) step(message string) (string, error) {
	reply, err := s.conversation.Step(message)
	switch {
	case err == nil:
		return reply, nil
	case reply == xdg.ErrInvalidProof:
		return "", ErrWrongProof
	case reply == xdg.ErrChannelBindingsDontMatch, reply == xdg.ErrServerDoesSupportChannelBinding:
		return "", ErrBinding
	}
	return "", ErrMalformed
}
