package wire

import (
	"bytes"
	"strconv"
)

// TagCount returns the number of rows that ends a command tag, or zero if it has none.
func TagCount(tag []byte) int64 {
	count, _ := strconv.ParseInt(string(tag[bytes.LastIndexByte(tag, ' ')+1:]), 10, 64)
	return count
}

// WithTagCount returns a command tag with another number of rows. It returns a tag of one word as it is.
func WithTagCount(tag []byte, count int64) []byte {
	if end := bytes.LastIndexByte(tag, ' ') + 1; end > 0 {
		return strconv.AppendInt(tag[:end:end], count, 10)
	}
	return tag
}
