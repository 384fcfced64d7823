package datum

import (
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// These are fixed by the rows that hash-partitioned tables already hold on disk.
const (
	PartitionSeed uint64 = 0x7A5B22367996DCFD
	CombineOffset uint64 = 0x49A0F4DD15E5A8E3 // what combining adds to the first column's hash
	lookup3Start  uint32 = 0x9E3779B9 + 3923095
)

// Hash returns the hash by which PostgreSQL partitions a row with this one key, so that
// Hash(key) % modulus == remainder exactly when satisfies_hash_partition is true.
// Hashes of text, uuid and numeric depend on the server's byte order; these are little-endian.
func (f Family) Hash(key []byte) uint64 {
	if key == nil {
		return 0
	}
	var hash uint64
	switch f {
	case Integer, Timestamp, Timestamptz:
		hash = hashInteger(readInt64(key))
	case Date:
		hash = hashInteger(int64(readInt32(key)))
	case Text, UUID:
		hash = hashBytes(key, asStored)
	case Numeric:
		hash = hashNumeric(readNumeric(key))
	}
	return hash + CombineOffset
}

// HashText returns hashtext(key::text) for a key of the families Text, Integer and UUID, whose equal values print alike.
// NULL gives zero.
func (f Family) HashText(key []byte) uint32 {
	var text [36]byte
	switch {
	case key == nil:
		return 0
	case f == Integer:
		key = strconv.AppendInt(text[:0], readInt64(key), 10)
	case f == UUID:
		key = append(text[:0], pgtype.UUID{Bytes: [uuidSize]byte(key), Valid: true}.String()...)
	}
	return uint32(unseeded(len(key)).bytes(key, asStored))
}

// HashInteger returns what hashint2, hashint4 and hashint8 do.
func HashInteger(n int64) uint32 { return uint32(unseeded(4).integer(n)) }

func hashInteger(n int64) uint64 { return seeded(4).integer(n) }

// integer folds n to 32 bits in a way that leaves a narrower integer as it is.
func (s lookup3) integer(n int64) uint64 {
	s.a += uint32(n) ^ uint32(n>>32) ^ uint32(n>>63)
	return s.final()
}

// hashNumeric leaves out the sign and the display scale.
func hashNumeric(n numeric) uint64 {
	switch {
	case !n.finite():
		return PartitionSeed
	case n.len() == 0:
		return PartitionSeed - 1
	}
	return hashBytes(n.digits, swapPairs) ^ uint64(n.weight)
}

// A layout says how the bytes that PostgreSQL hashes differ from those that it sends.
type layout bool

const (
	asStored  layout = false
	swapPairs layout = true // 16-bit words, big-endian on the wire
)

func (l layout) word(b []byte) uint32 {
	w := binary.LittleEndian.Uint32(b)
	if l == swapPairs {
		return w&0x00FF00FF<<8 | w>>8&0x00FF00FF
	}
	return w
}

func hashBytes(data []byte, l layout) uint64 { return seeded(len(data)).bytes(data, l) }

func (s lookup3) bytes(data []byte, l layout) uint64 {
	const blockSize = 12
	for ; len(data) >= blockSize; data = data[blockSize:] {
		s = lookup3{s.a + l.word(data), s.b + l.word(data[4:]), s.c + l.word(data[8:])}.mix()
	}
	var tail [blockSize]byte
	copy(tail[:], data)
	// Unlike Jenkins's own, this variant keeps the tail out of the lowest byte of c.
	return lookup3{s.a + l.word(tail[:]), s.b + l.word(tail[4:]), s.c + l.word(tail[8:])<<8}.final()
}

// lookup3 is the state of Bob Jenkins's hash of that name.
type lookup3 struct{ a, b, c uint32 }

func unseeded(length int) lookup3 {
	start := lookup3Start + uint32(length)
	return lookup3{start, start, start}
}

func seeded(length int) lookup3 {
	s := unseeded(length)
	return lookup3{s.a + uint32(PartitionSeed>>32), s.b + uint32(PartitionSeed&0xFFFFFFFF), s.c}.mix()
}

func (s lookup3) mix() lookup3 { return s.stir(4).stir(6).stir(8).stir(16).stir(19).stir(4) }

// stir is one step of mix. It rotates the words' roles, so three steps bring them back in place.
func (s lookup3) stir(by int) lookup3 {
	return lookup3{s.b, s.c + s.b, (s.a - s.c) ^ bits.RotateLeft32(s.c, by)}
}

func (s lookup3) final() uint64 {
	fold := func(into, from uint32, by int) uint32 { return (into ^ from) - bits.RotateLeft32(from, by) }
	c := fold(s.c, s.b, 14)
	a := fold(s.a, c, 11)
	b := fold(s.b, a, 25)
	c = fold(c, b, 16)
	a = fold(a, c, 4)
	b = fold(b, a, 14)
	c = fold(c, b, 24)
	return uint64(b)<<32 | uint64(c)
}
