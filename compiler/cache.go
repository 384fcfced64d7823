package compiler

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync/atomic"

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
)

// A Compiler compiles statements and keeps the programs. It is safe for concurrent use.
type Compiler struct {
	cache     *ristretto.Cache[uint64, *entry]
	seed      maphash.Seed
	compiled  atomic.Uint64
	nameCache nameCache
}

// An entry holds its whole key, since the cache compares only hashes.
type entry struct {
	shape    []byte
	types    []uint32
	scope    Scope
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

func (c *Compiler) entry(hash uint64, shape *parser.Shape, types []uint32, scope Scope) *entry {
	if e, ok := c.cache.Get(hash); ok && e.scope == scope && bytes.Equal(e.shape, shape.Key) && slices.Equal(e.types, types) {
		return e
	}
	return nil
}

// Cached returns the program for a shape whose parameters have the declared types, or nil.
func (c *Compiler) Cached(shape *parser.Shape, types []uint32, scope Scope) *Program {
	e := c.entry(c.hash(shape, types, scope), shape, types, scope)
	if e == nil {
		return nil
	}
	for _, p := range e.programs {
		if p.ValidIn(scope) && p.fits(shape) {
			return p
		}
	}
	return nil
}

func (c *Compiler) keep(shape *parser.Shape, types []uint32, p *Program) {
	hash := c.hash(shape, types, p.Scope)
	e := &entry{shape: bytes.Clone(shape.Key), types: slices.Clone(types), scope: p.Scope, programs: []*Program{p}}
	if old := c.entry(hash, shape, types, p.Scope); old != nil {
		e.programs = append(e.programs, old.programs[:min(len(old.programs), maxVariants-1)]...)
	}
	c.cache.Set(hash, e, int64(len(e.programs)*(bytesPerProgram+bytesPerShapeByte*len(e.shape))))
	c.cache.Wait()
}
