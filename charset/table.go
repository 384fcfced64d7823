package charset

import (
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// charsets holds all of PostgreSQL's encodings but UTF8 and SQL_ASCII.
var charsets = map[string]*Charset{
	"LATIN1": {codec: charmap.ISO8859_1}, "LATIN2": {codec: charmap.ISO8859_2}, "LATIN3": {codec: charmap.ISO8859_3},
	"LATIN4": {codec: charmap.ISO8859_4}, "LATIN5": {codec: charmap.ISO8859_9}, "LATIN6": {codec: charmap.ISO8859_10},
	"LATIN7": {codec: charmap.ISO8859_13}, "LATIN8": {codec: charmap.ISO8859_14}, "LATIN9": {codec: charmap.ISO8859_15},
	"LATIN10": {codec: charmap.ISO8859_16},

	"ISO_8859_5": {codec: charmap.ISO8859_5}, "ISO_8859_6": {codec: charmap.ISO8859_6},
	"ISO_8859_7": {codec: charmap.ISO8859_7}, "ISO_8859_8": {codec: charmap.ISO8859_8},

	"WIN866": {codec: charmap.CodePage866}, "WIN874": {codec: charmap.Windows874}, "WIN1250": {codec: charmap.Windows1250},
	"WIN1251": {codec: charmap.Windows1251}, "WIN1252": {codec: charmap.Windows1252}, "WIN1253": {codec: charmap.Windows1253},
	"WIN1254": {codec: charmap.Windows1254}, "WIN1255": {codec: charmap.Windows1255}, "WIN1256": {codec: charmap.Windows1256},
	"WIN1257": {codec: charmap.Windows1257}, "WIN1258": {codec: charmap.Windows1258},

	"KOI8R": {codec: charmap.KOI8R},
	"KOI8U": {codec: charmap.KOI8U, disputed: [][2]string{{"\xae", "\xae"}, {"\xbe", "\xbe"}}},

	"SJIS":    {codec: japanese.ShiftJIS, width: shiftJIS},
	"EUC_JP":  {codec: japanese.EUCJP, width: euc(2), disputed: [][2]string{{"\x8f\xa2\xc3", "\x8f\xa2\xc3"}}},
	"EUC_KR":  {codec: korean.EUCKR, width: double},
	"UHC":     {codec: korean.EUCKR, width: double},
	"EUC_CN":  {codec: simplifiedchinese.GBK, width: double, disputed: [][2]string{{"\xa1\xa4", "\xa1\xa4"}, {"\xa1\xaa", "\xa1\xaa"}}},
	"GBK":     {codec: simplifiedchinese.GBK, width: double},
	"GB18030": {codec: simplifiedchinese.GB18030, width: gb18030, disputed: [][2]string{{"\x84\x31\xa4\x37", "\x84\x31\xa4\x37"}}},
	"BIG5": {codec: traditionalchinese.Big5, width: double, disputed: [][2]string{
		{"\xa1\x45", "\xa1\x45"}, {"\xa1\x4e", "\xa1\x4e"}, {"\xa1\x5a", "\xa1\x5a"}, {"\xa1\xc2", "\xa1\xc5"}, {"\xa1\xe3", "\xa1\xe3"},
		{"\xa1\xf2", "\xa1\xf3"}, {"\xa1\xfe", "\xa2\x47"}, {"\xc6\xa1", "\xc7\xfc"},
	}},

	"SHIFT_JIS_2004": {width: shiftJIS},
	"EUC_JIS_2004":   {width: euc(2)},
	"EUC_TW":         {width: euc(4)},
	"JOHAB":          {width: euc(2)},
	"MULE_INTERNAL":  {width: mule},
}

func double([]byte) int { return 2 }

func shiftJIS(text []byte) int {
	if katakana := 0xa1 <= text[0] && text[0] <= 0xdf; katakana {
		return 1
	}
	return 2
}

// euc returns the widths of an Extended Unix Code, given that of its characters after single shift 2.
func euc(shifted int) func([]byte) int {
	return func(text []byte) int {
		switch text[0] {
		case 0x8e:
			return shifted
		case 0x8f:
			return 3
		}
		return 2
	}
}

func gb18030(text []byte) int {
	if len(text) > 1 && '0' <= text[1] && text[1] <= '9' {
		return 4
	}
	return 2
}

func mule(text []byte) int {
	switch lead := text[0]; {
	case 0x81 <= lead && lead <= 0x8d:
		return 2
	case 0x90 <= lead && lead <= 0x9b:
		return 3
	case lead == 0x9c || lead == 0x9d:
		return 4
	}
	return 1
}
