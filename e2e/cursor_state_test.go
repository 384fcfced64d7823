package e2e

import "testing"

func TestCursorsAndLocksFollowTheSession(t *testing.T) {
	t.Parallel()
	playScenes(t, "testdata/state/cursors.txt", 4)
}
