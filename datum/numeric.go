package datum

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
)

// A numeric's binary format is four 16-bit words (digit count, weight, sign and display scale)
// and then its digits, a word each, in base 10000.
const (
	numericHeaderSize = 8
	numericBase       = 10_000
	decimalsPerDigit  = 4
	maxNumericScale   = 0x3FFF

	// maxNumericText bounds a literal's length and its exponent, far from any version's overflow.
	maxNumericText = 1000
)

type numericSign uint16

const (
	signPlus          numericSign = 0x0000
	signMinus         numericSign = 0x4000
	signNaN           numericSign = 0xC000
	signPlusInfinity  numericSign = 0xD000
	signMinusInfinity numericSign = 0xF000
)

// A numeric is a normalised view of a binary value. Its first and last digits are not zero.
// Zero, NaN and the infinities have no digits and no weight, and zero's sign is plus.
type numeric struct {
	sign   numericSign
	weight int    // the power of numericBase that the first digit counts
	digits []byte // big-endian words
}

// readNumeric views a value that is well formed.
func readNumeric(value []byte) numeric {
	n := numeric{numericSign(readInt16(value[4:])), int(readInt16(value[2:])), value[numericHeaderSize:]}
	if !n.finite() {
		return numeric{sign: n.sign}
	}
	for n.len() > 0 && n.digit(0) == 0 {
		n.digits = n.digits[2:]
		n.weight--
	}
	for n.len() > 0 && n.digit(n.len()-1) == 0 {
		n.digits = n.digits[:len(n.digits)-2]
	}
	if n.len() == 0 {
		return numeric{}
	}
	return n
}

// receiveNumeric views a client's value. It refuses what PostgreSQL would refuse,
// and digits beyond the display scale, which PostgreSQL would cut off.
func receiveNumeric(value []byte) (numeric, bool) {
	if len(value) < numericHeaderSize || len(value) != numericHeaderSize+2*int(binary.BigEndian.Uint16(value)) {
		return numeric{}, false
	}
	for i := numericHeaderSize; i < len(value); i += 2 {
		if binary.BigEndian.Uint16(value[i:]) >= numericBase {
			return numeric{}, false
		}
	}
	n, scale := readNumeric(value), int(binary.BigEndian.Uint16(value[6:]))
	switch n.sign {
	case signPlus, signMinus, signNaN, signPlusInfinity, signMinusInfinity:
		return n, n.scale() <= scale && scale <= maxNumericScale
	}
	return numeric{}, false
}

func (n numeric) finite() bool       { return n.sign == signPlus || n.sign == signMinus }
func (n numeric) len() int           { return len(n.digits) / 2 }
func (n numeric) digit(i int) uint16 { return binary.BigEndian.Uint16(n.digits[2*i:]) }

// scale returns the fewest decimal places that show all of n.
func (n numeric) scale() int {
	places := (n.len() - 1 - n.weight) * decimalsPerDigit
	if places <= 0 {
		return 0
	}
	for last := n.digit(n.len() - 1); last%10 == 0; last /= 10 {
		places--
	}
	return places
}

// appendHeader appends the header of n's canonical form, the one with the least display scale.
func (n numeric) appendHeader(dst []byte) []byte {
	for _, word := range [...]int{n.len(), n.weight, int(n.sign), n.scale()} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(word))
	}
	return dst
}

// int64 returns n if it is whole and within the range of a bigint.
func (n numeric) int64() (int64, bool) {
	if !n.finite() || n.scale() > 0 {
		return 0, false
	}
	var magnitude uint64
	for i := 0; i <= n.weight; i++ {
		if magnitude > math.MaxInt64/numericBase {
			return 0, false
		}
		magnitude *= numericBase
		if i < n.len() {
			magnitude += uint64(n.digit(i))
		}
	}
	return signed(magnitude, n.sign == signMinus)
}

// rank orders the kinds of value: -Infinity, negative, zero, positive, Infinity, NaN.
func (n numeric) rank() int {
	switch n.sign {
	case signMinusInfinity:
		return -2
	case signMinus:
		return -1
	case signPlusInfinity:
		return 2
	case signNaN:
		return 3
	default:
		return min(n.len(), 1)
	}
}

func compareNumeric(a, b []byte) int {
	x, y := readNumeric(a), readNumeric(b)
	if order := cmp.Compare(x.rank(), y.rank()); order != 0 {
		return order
	}
	if x.sign == signMinus {
		x, y = y, x
	}
	return cmp.Or(cmp.Compare(x.weight, y.weight), bytes.Compare(x.digits, y.digits))
}

// appendNumericText appends the canonical form of a decimal literal, NaN or an infinity.
func appendNumericText(dst, text []byte) ([]byte, bool) {
	s := scanner(text)
	sign, infinity := signPlus, signPlusInfinity
	if s.sign() {
		sign, infinity = signMinus, signMinusInfinity
	}
	switch {
	case isWord(text, "nan"):
		return numeric{sign: signNaN}.appendHeader(dst), true
	case isWord(s, "infinity"), isWord(s, "inf"):
		return numeric{sign: infinity}.appendHeader(dst), true
	}
	whole := s.digits()
	var fraction []byte
	if s.skip('.') {
		fraction = s.digits()
	}
	exponent, ok := int64(0), s.done()
	if s.skip('e') || s.skip('E') {
		exponent, ok = parseInteger(s)
	}
	if !ok || len(whole)+len(fraction) == 0 ||
		len(text) > maxNumericText || exponent < -maxNumericText || exponent > maxNumericText {
		return dst, false
	}
	return appendDecimal(dst, sign, whole, fraction, int(exponent)), true
}

// appendDecimal appends the canonical form of whole.fraction × 10^exponent.
func appendDecimal(dst []byte, sign numericSign, whole, fraction []byte, exponent int) []byte {
	fraction = bytes.TrimRight(fraction, "0")
	if len(fraction) == 0 {
		significant := bytes.TrimRight(whole, "0")
		whole, exponent = significant, exponent+len(whole)-len(significant)
	}
	if whole = bytes.TrimLeft(whole, "0"); len(whole) == 0 {
		significant := bytes.TrimLeft(fraction, "0")
		fraction, exponent = significant, exponent-len(fraction)+len(significant)
	}
	if len(whole)+len(fraction) == 0 {
		return numeric{}.appendHeader(dst)
	}

	// Shifts and masks divide by decimalsPerDigit, rounding down for negative powers too.
	power, lastPower := exponent+len(whole)-1, exponent-len(fraction)
	start := len(dst)
	dst = append(dst, make([]byte, numericHeaderSize)...)
	n := numeric{sign: sign, weight: power >> 2}
	var digit uint16
	for _, run := range [...][]byte{whole, fraction} {
		for _, c := range run {
			digit += uint16(c-'0') * [decimalsPerDigit]uint16{1, 10, 100, 1000}[power&3]
			if power&3 == 0 || power == lastPower {
				dst, digit = binary.BigEndian.AppendUint16(dst, digit), 0
			}
			power--
		}
	}
	n.digits = dst[start+numericHeaderSize:]
	n.appendHeader(dst[:start]) // into the room left for it
	return dst
}
