package wire

import "encoding/binary"

// ArrayHeader returns what precedes the elements of an array of one dimension, in the binary format.
func ArrayHeader(element uint32, length int) []byte {
	const dimensions, hasNulls, lowerBound = 1, 1, 1
	var header []byte
	for _, word := range [...]uint32{dimensions, hasNulls, element, uint32(length), lowerBound} {
		header = binary.BigEndian.AppendUint32(header, word)
	}
	return header
}

// An Array collects values, in memory, for an array parameter in the binary format. The zero value is empty.
type Array struct {
	length   int
	elements []byte
}

// Add appends a copy of a value. Nil is NULL.
func (a *Array) Add(value []byte) {
	a.length++
	a.elements = AppendValue(a.elements, value)
}

// Len returns the number of values.
func (a *Array) Len() int { return a.length }

// Size returns the bytes that the values take.
func (a *Array) Size() int { return len(a.elements) }

// Reset drops the values and keeps their memory.
func (a *Array) Reset() { a.length, a.elements = 0, a.elements[:0] }

// Bytes returns the array, given the OID of its values' type.
func (a *Array) Bytes(element uint32) []byte {
	return append(ArrayHeader(element, a.length), a.elements...)
}
