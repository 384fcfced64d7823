package scram

import (
	"bytes"
	"errors"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// The messages are the example of RFC 7677, section 3.
func TestClientAgreesWithTheRFC(t *testing.T) {
	const nonce, joint = "rOprNGfwEbeRWgbNEkqO", "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	c := &Client{header: "n,,", nonce: nonce, transcript: "n=user,r=" + nonce}
	salting, err := c.ReadChallenge("r=" + joint + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")
	pgtest.Must(t, err)
	keys, err := Derive("pencil", salting)
	pgtest.Must(t, err)
	if got := c.Prove(keys); got != "c=biws,r="+joint+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=" {
		t.Errorf("the proof is %s", got)
	}
	pgtest.Must(t, c.CheckSignature("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="))
	if c.CheckSignature("v=") == nil {
		t.Error("a wrong signature was accepted")
	}
}

func TestBadChallengesAreRefused(t *testing.T) {
	for _, challenge := range []string{
		"", "r=own,s=AA==,i=1", "r=other,s=AA==,i=1", "r=own+,s=!,i=1", "r=own+,s=AA==,i=0", "r=own+,s=AA==,i=10000001",
	} {
		if _, err := (&Client{nonce: "own"}).ReadChallenge(challenge); err == nil {
			t.Errorf("%q was accepted", challenge)
		}
	}
}

// logIn runs an exchange, and returns the keys that the server has recovered.
func logIn(t *testing.T, v *Verifier, keys *Keys, clientBinding, serverBinding []byte) (*Keys, error) {
	server, err := NewServer(v, serverBinding)
	pgtest.Must(t, err)
	client, err := NewClient(server.Mechanisms(), clientBinding)
	pgtest.Must(t, err)
	challenge, err := server.Challenge(client.Mechanism, client.First())
	pgtest.Must(t, err)
	_, err = client.ReadChallenge(challenge)
	pgtest.Must(t, err)
	signature, recovered, err := server.Verify(client.Prove(keys))
	if err != nil {
		return nil, err
	}
	return recovered, client.CheckSignature(signature)
}

func TestTheServerRecoversTheClientsKeys(t *testing.T) {
	stored, err := NewVerifier("sesame")
	pgtest.Must(t, err)
	v, err := ParseVerifier(stored)
	pgtest.Must(t, err)
	one, other := []byte("one certificate"), []byte("another")
	for name, c := range map[string]struct {
		password                     string
		verifier                     *Verifier
		clientBinding, serverBinding []byte
		want                         error
	}{
		"plain":             {"sesame", v, nil, nil, nil},
		"bound":             {"sesame", v, one, one, nil},
		"normalised":        {"ses\u00adame", v, nil, nil, nil},
		"wrong password":    {"Sesame", v, nil, nil, ErrWrongProof},
		"no such role":      {"sesame", MockVerifier([]byte("secret"), "ann"), nil, nil, ErrWrongProof},
		"other certificate": {"sesame", v, one, other, ErrBinding},
	} {
		keys, err := Derive(c.password, c.verifier.Salting)
		pgtest.Must(t, err)
		recovered, err := logIn(t, c.verifier, keys, c.clientBinding, c.serverBinding)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		if err == nil && !bytes.Equal(recovered.Client, keys.Client) {
			t.Errorf("%s: the recovered key is not the client's", name)
		}
		if matches := c.verifier.Matches(c.password); matches == errors.Is(c.want, ErrWrongProof) {
			t.Errorf("%s: Matches gave %t", name, matches)
		}
	}
}
