package login

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"

	"github.com/pgshunt/pgshunt/login/internal/scram"
)

// Identity is who a client proved to be, with what logs it in elsewhere.
// One that has only a Role has proved nothing, and gets in only where a server says trust.
type Identity struct {
	Role string

	secret func() proof // a function, so that nothing that prints by reflection can reach the secret
}

// proof has at most one field set.
type proof struct {
	keys     *scram.Keys
	password string
}

// WithPassword returns the identity that logs in as role with a password. It does not check it.
func WithPassword(role, password string) *Identity {
	return newIdentity(role, proof{password: password})
}

func newIdentity(role string, p proof) *Identity {
	return &Identity{Role: role, secret: func() proof { return p }}
}

func (id *Identity) proof() proof {
	if id.secret == nil {
		return proof{}
	}
	return id.secret()
}

// String returns the role.
func (id *Identity) String() string { return id.Role }

// Key is equal for two identities only if their roles and proofs are the same.
// Sharing connections only between equal keys keeps a client off those that another's password opened.
type Key struct {
	role  string
	proof [sha256.Size]byte
}

// Role returns the role of the identities that have this key.
func (k Key) Role() string { return k.role }

// keySecret keeps a printed Key from being a hash against which to try passwords.
var keySecret = []byte(rand.Text())

// Key returns id's key, which holds no secret and means nothing to another process.
func (id *Identity) Key() Key {
	mac := hmac.New(sha256.New, keySecret)
	switch p := id.proof(); {
	case p.keys != nil:
		mac.Write(append([]byte("keys:"), p.keys.Client...))
	case p.password != "":
		mac.Write([]byte("password:" + p.password))
	}
	return Key{role: id.Role, proof: [sha256.Size]byte(mac.Sum(nil))}
}

// With returns a key that is equal to another only if that has the same facts too.
func (k Key) With(facts []byte) Key {
	k.proof = sha256.Sum256(append(k.proof[:], facts...))
	return k
}
