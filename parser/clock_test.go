package parser

import "testing"

func TestMentionsClock(t *testing.T) {
	for value, want := range map[string]bool{
		"NOW": true, "[today,)": true, "tomorrow Europe/Oslo": true, `("a b",yesterday)`: true,
		"": false, "2000-01-01": false, "Friday 1 May 2020": false, "unknown": false,
	} {
		if got := MentionsClock([]byte(value)); got != want {
			t.Errorf("%q gave %t", value, got)
		}
	}
}

func TestNamesTheClock(t *testing.T) {
	for want, values := range map[bool][]string{
		true: {
			"now", " NOW ", "today 10:00", "10:00 pm tomorrow", "yesterday 1:00 Europe/Oslo", "{now,NULL}", "[today,tomorrow)",
			`["2000-01-01T00:00Z",now)`, "[now,infinity)", "(lunch,now)",
		},
		false: {
			"", "2000-01-01", "nowhere", "now and then", "Today!", "not now", "today_total", `{"at": "now"}`, "averyveryverylongword",
			"(see you tomorrow)", `(a\\b,now)`, "(\xe9,now)",
		},
	} {
		for _, value := range values {
			if got := NamesTheClock([]byte(value)); got != want {
				t.Errorf("%q gave %t", value, got)
			}
		}
	}
}
