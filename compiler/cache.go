package compiler

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/pgshunt/pgshunt/parser"
)

const (
	// cacheBytes holds some ten thousand short statements. Each tenant's schema has programs of its own.
	cacheBytes = 128 << 20
	// A program holds its tree, which takes about this much for each byte of its shape.
	bytesPerShapeByte = 120
	bytesPerProgram   = 2 << 10
	// maxVariants bounds the programs kept for one shape, which differ in their pinned literals.
	maxVariants = 16
	// privateLifetime is how long a program that serves only one session is kept. Nothing tells the cache when that session ends.
	privateLifetime = 30 * time.Second
)

// A Compiler compiles statements and keeps the programs. It is safe for concurrent use.
type Compiler struct {
	cache     *ristretto.Cache[uint64, *entry]
	seed      maphash.Seed
	compiled  atomic.Uint64
	nameCache nameCache
}

// An entry holds its whole key, since the cache compares only hashes. The scope is in each program.
type entry struct {
	shape    []byte
	types    []uint32
	programs []*Program
}

// New returns a compiler with an empty cache. It must be closed.
func New() (*Compiler, error) {
	cache, err := ristretto.NewCache(&ristretto.Config[uint64, *entry]{
		NumCounters: 10 * cacheBytes / bytesPerProgram, MaxCost: cacheBytes, BufferItems: 64,
	})
	return &Compiler{cache: cache, seed: maphash.MakeSeed()}, err
}

// Close frees the cache.
func (c *Compiler) Close() { c.cache.Close() }

// Compiled returns how many statements have been parsed because the cache did not have them.
func (c *Compiler) Compiled() uint64 { return c.compiled.Load() }

// hash leaves the generation out, so that a newer program takes an outdated one's place.
func (c *Compiler) hash(shape *parser.Shape, types []uint32, scope Scope) uint64 {
	scope.Generation = 0
	hash := maphash.Bytes(c.seed, shape.Key) ^ maphash.Comparable(c.seed, scope)
	for _, oid := range types {
		hash = hash*31 + uint64(oid)
	}
	return hash
}

// variants returns the programs that are kept for a shape, whatever their scopes.
func (c *Compiler) variants(hash uint64, shape *parser.Shape, types []uint32) []*Program {
	if e, ok := c.cache.Get(hash); ok && bytes.Equal(e.shape, shape.Key) && slices.Equal(e.types, types) {
		return e.programs
	}
	return nil
}

// Cached returns the program for a shape whose parameters have the declared types, or nil.
func (c *Compiler) Cached(shape *parser.Shape, types []uint32, scope Scope) *Program {
	for _, p := range c.variants(c.hash(shape, types, scope), shape, types) {
		if p.ValidIn(scope) && p.fits(shape) {
			return p
		}
	}
	return nil
}

// Outdated is Cached for when home is down and nothing can be compiled. It accepts an older program that is CorrectIn the scope.
func (c *Compiler) Outdated(shape *parser.Shape, types []uint32, scope Scope, since uint64) *Program {
	for _, p := range c.variants(c.hash(shape, types, scope), shape, types) {
		if p.CorrectIn(scope, since) && p.fits(shape) {
			return p
		}
	}
	return nil
}

// keep caches a program in the place of any that it replaces.
func (c *Compiler) keep(shape *parser.Shape, types []uint32, p *Program) {
	hash := c.hash(shape, types, p.Scope)
	e := &entry{shape: bytes.Clone(shape.Key), types: slices.Clone(types), programs: []*Program{p}}
	for _, old := range c.variants(hash, shape, types) {
		if old.Scope == p.Scope && !old.fits(shape) && len(e.programs) < maxVariants {
			e.programs = append(e.programs, old)
		}
	}
	var lifetime time.Duration
	if p.Scope.Private != 0 {
		lifetime = privateLifetime
	}
	c.cache.SetWithTTL(hash, e, int64(len(e.programs)*(bytesPerProgram+bytesPerShapeByte*len(e.shape))), lifetime)
	c.cache.Wait()
}
