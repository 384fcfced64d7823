package hba

import (
	"errors"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a name or a keyword.
type token struct {
	text   string
	quoted bool
}

// keyword returns t's text unless quotes have made it a plain name.
func (t token) keyword() string {
	if t.quoted {
		return ""
	}
	return t.text
}

// A field is a comma-separated list of at least one token.
type field []token

func (f field) String() string {
	texts := make([]string, len(f))
	for i, t := range f {
		texts[i] = t.text
	}
	return strings.Join(texts, ",")
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// records yields text's lines with their continuations joined, each under the number of its first line.
func records(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		lines := strings.Split(lineEndings.Replace(text), "\n")
		first, record := 1, ""
		for i, line := range lines {
			line, continued := strings.CutSuffix(line, `\`)
			record += line
			if continued && i+1 < len(lines) {
				continue
			}
			if !yield(first, record) {
				return
			}
			first, record = i+2, ""
		}
	}
}

// splitFields returns the fields that come before a record's comment.
func splitFields(record string) ([]field, error) {
	var fields []field
	inList := false
	for {
		record = strings.TrimLeftFunc(record, isSeparator)
		if record == "" || record[0] == '#' {
			return fields, nil
		}
		t, rest, err := cutToken(record)
		if err != nil {
			return nil, err
		}
		if inList {
			fields[len(fields)-1] = append(fields[len(fields)-1], t)
		} else {
			fields = append(fields, field{t})
		}
		// As in PostgreSQL, only a comma that touches a token continues its list.
		record, inList = rest, strings.HasPrefix(rest, ",")
	}
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// cutToken splits s after its first token. Within quotes, a doubled quote stands for itself.
func cutToken(s string) (t token, rest string, err error) {
	var text strings.Builder
	inQuotes, justClosed := false, false
scan:
	for i, r := range s {
		switch {
		case r == utf8.RuneError || r == 0:
			return token{}, "", errors.New("the text is not UTF-8; save the file as UTF-8")
		case r == '"':
			if justClosed {
				text.WriteRune(r)
			}
			inQuotes = !inQuotes
		case !inQuotes && (r == '#' || isSeparator(r)):
			rest = s[i:]
			break scan
		default:
			text.WriteRune(r)
		}
		justClosed = r == '"' && !inQuotes
	}
	if inQuotes {
		return token{}, "", errors.New("a double quote is not closed")
	}
	return token{text: text.String(), quoted: s[0] == '"'}, rest, nil
}
