package parser

import "strconv"

// AppendParameterized appends the text with some literals, given in order, replaced by $1, $2 and so on.
func (s *Shape) AppendParameterized(dst []byte, positions []int) []byte {
	var copied int32
	for n, i := range positions {
		dst = append(dst, s.Text[copied:s.Literals[i].start]...)
		if dst[len(dst)-1] != ' ' { // a word may touch a string
			dst = append(dst, ' ')
		}
		dst, copied = strconv.AppendInt(append(dst, '$'), int64(n+1), 10), s.Literals[i].end
		if int(copied) < len(s.Text) && s.Text[copied] > ';' {
			dst = append(dst, ' ')
		}
	}
	return append(dst, s.Text[copied:]...)
}
