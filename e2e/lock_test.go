package e2e

import "testing"

func TestTheFirstLocksComeBeforeTheSnapshot(t *testing.T) {
	playScenes(t, "testdata/state/locks.txt", 2)
}
