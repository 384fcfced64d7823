// Package scram is SCRAM-SHA-256 (RFC 5802 and 7677) for a program in the middle.
//
// Its server side recovers the ClientKey from a client's proof, and its client side
// logs in with that key in place of a password. It does no I/O.
package scram

import (
	"bytes"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	xdg "github.com/xdg-go/scram"
	"github.com/xdg-go/stringprep"
	"golang.org/x/text/unicode/norm"
)

// The names of the SASL mechanisms, without and with channel binding.
const (
	Mechanism     = "SCRAM-SHA-256"
	MechanismPlus = "SCRAM-SHA-256-PLUS"
)

const (
	defaultIterations = 4096 // PostgreSQL's
	defaultSaltLen    = 16
	maxIterations     = 10_000_000 // bounds the work that a server can ask for
)

var encode = base64.StdEncoding.EncodeToString

// Salting is how a password was turned into keys.
type Salting struct {
	Salt       []byte
	Iterations int
}

// Equal reports whether one password gives the same keys under s and other.
func (s Salting) Equal(other Salting) bool {
	return s.Iterations == other.Iterations && bytes.Equal(s.Salt, other.Salt)
}

func parseSalting(salt, iterations string) (Salting, error) {
	decoded, err := base64.StdEncoding.DecodeString(salt)
	if err != nil {
		return Salting{}, fmt.Errorf("SCRAM salt: %w", err)
	}
	count, err := strconv.Atoi(iterations)
	if err != nil || count < 1 || count > maxIterations {
		return Salting{}, fmt.Errorf("SCRAM iteration count %s is not between 1 and %d", iterations, maxIterations)
	}
	return Salting{Salt: decoded, Iterations: count}, nil
}

// Keys log a role in to every server whose verifier has the same password and salting.
type Keys struct {
	Salting
	Client, Server []byte
}

// Derive returns the keys for a password.
func Derive(password string, s Salting) (*Keys, error) {
	salted, err := pbkdf2.Key(sha256.New, prepare(password), s.Salt, s.Iterations, sha256.Size)
	if err != nil {
		return nil, err
	}
	return &Keys{Salting: s, Client: sign(salted, "Client Key"), Server: sign(salted, "Server Key")}, nil
}

// prepare is SASLprep as PostgreSQL does it: it checks before it normalises, and uses a password that fails as it is.
func prepare(password string) string {
	profile := stringprep.SASLprep
	profile.Normalize = false
	mapped, err := profile.Prepare(password)
	if err != nil || mapped == "" {
		return password
	}
	return norm.NFKC.String(mapped)
}

// A Verifier is what a server stores. It checks a proof but cannot make one.
type Verifier struct {
	Salting
	storedKey, serverKey []byte
}

var verifierFormat = regexp.MustCompile(`^SCRAM-SHA-256\$(\d+):([^$]+)\$([^:]+):(.+)$`)

// ParseVerifier reads a SCRAM verifier as pg_authid holds it.
func ParseVerifier(text string) (*Verifier, error) {
	parts := verifierFormat.FindStringSubmatch(text)
	if parts == nil {
		return nil, errors.New("not a SCRAM verifier")
	}
	salting, saltingErr := parseSalting(parts[2], parts[1])
	storedKey, storedErr := base64.StdEncoding.DecodeString(parts[3])
	serverKey, serverErr := base64.StdEncoding.DecodeString(parts[4])
	if err := errors.Join(saltingErr, storedErr, serverErr); err != nil {
		return nil, err
	}
	return &Verifier{Salting: salting, storedKey: storedKey, serverKey: serverKey}, nil
}

// NewVerifier returns a verifier for a password, as pg_authid holds it.
func NewVerifier(password string) (string, error) {
	salt := make([]byte, defaultSaltLen)
	rand.Read(salt)
	keys, err := Derive(password, Salting{Salt: salt, Iterations: defaultIterations})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s$%d:%s$%s:%s", Mechanism, keys.Iterations, encode(salt), encode(digest(keys.Client)), encode(keys.Server)), nil
}

// MockVerifier returns a verifier that nothing matches.
// Like a real one, it shows the same salt each time for one role and secret.
func MockVerifier(secret []byte, role string) *Verifier {
	salting := Salting{Salt: sign(secret, role)[:defaultSaltLen], Iterations: defaultIterations}
	noKey := make([]byte, sha256.Size)
	return &Verifier{Salting: salting, storedKey: noKey, serverKey: noKey}
}

// Matches reports whether v was made from password.
func (v *Verifier) Matches(password string) bool {
	keys, err := Derive(password, v.Salting)
	return err == nil && hmac.Equal(digest(keys.Client), v.storedKey)
}

// Binding returns the tls-server-end-point data for a server's certificate,
// or nil if its signature algorithm defines none.
func Binding(cert *x509.Certificate) []byte {
	binding, err := xdg.NewTLSServerEndpointBinding(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}})
	if err != nil {
		return nil
	}
	return binding.Data
}

// mask turns a ClientKey into the proof for one exchange, and that proof back into the key.
func mask(keyOrProof, storedKey []byte, transcript string) []byte {
	masked := sign(storedKey, transcript)
	subtle.XORBytes(masked, masked, keyOrProof)
	return masked
}

func sign(key []byte, message string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func digest(key []byte) []byte {
	sum := sha256.Sum256(key)
	return sum[:]
}
