package scram

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Client is the client's side of one exchange: First, ReadChallenge, Prove, then CheckSignature.
type Client struct {
	Mechanism string // the one chosen

	header     string // says whether the exchange is bound to the channel
	binding    []byte
	nonce      string
	transcript string
	signature  string // the one that the server must send
}

// NewClient chooses among the mechanisms that a server offers. It binds the channel unless binding is nil.
func NewClient(offered []string, binding []byte) (*Client, error) {
	c := &Client{Mechanism: Mechanism, header: "n,,", nonce: rand.Text()}
	switch {
	case binding != nil && slices.Contains(offered, MechanismPlus):
		c.Mechanism, c.header, c.binding = MechanismPlus, "p=tls-server-end-point,,", binding
	case !slices.Contains(offered, Mechanism):
		return nil, errors.New("the server does not offer " + Mechanism)
	case binding != nil:
		c.header = "y,," // lets a server notice that its offer was stripped on the way
	}
	return c, nil
}

// First returns the opening message. It names no user, as PostgreSQL takes that from the start-up packet.
func (c *Client) First() string {
	c.transcript = "n=,r=" + c.nonce
	return c.header + c.transcript
}

var challengeFormat = regexp.MustCompile(`^r=([^,]+),s=([^,]+),i=(\d+)$`)

// ReadChallenge returns the salting of the server's verifier.
func (c *Client) ReadChallenge(challenge string) (Salting, error) {
	parts := challengeFormat.FindStringSubmatch(challenge)
	if parts == nil || parts[1] == c.nonce || !strings.HasPrefix(parts[1], c.nonce) {
		return Salting{}, ErrMalformed
	}
	c.nonce = parts[1]
	c.transcript += "," + challenge
	return parseSalting(parts[2], parts[3])
}

// Prove returns the final message.
func (c *Client) Prove(keys *Keys) string {
	final := "c=" + encode(append([]byte(c.header), c.binding...)) + ",r=" + c.nonce
	c.transcript += "," + final
	c.signature = "v=" + encode(sign(keys.Server, c.transcript))
	return final + ",p=" + encode(mask(keys.Client, digest(keys.Client), c.transcript))
}

// CheckSignature checks that the server holds the verifier.
func (c *Client) CheckSignature(signature string) error {
	if !hmac.Equal([]byte(signature), []byte(c.signature)) {
		return errors.New("the server's SCRAM signature is wrong")
	}
	return nil
}
