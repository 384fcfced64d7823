package spool

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// fill writes size random bytes to s in pieces of random sizes, and returns them.
func fill(t *testing.T, s *Spool, size, largestWrite int) []byte {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(size), uint64(largestWrite)))
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	for rest := data; len(rest) > 0; {
		n := min(random.IntN(largestWrite+1), len(rest))
		if written, err := s.Write(rest[:n]); written != n || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", written, n, err)
		}
		rest = rest[n:]
	}
	return data
}

func checkHolds(t *testing.T, s *Spool, want []byte) {
	t.Helper()
	var got bytes.Buffer
	if n, err := s.WriteTo(&got); err != nil || n != s.Len() || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("WriteTo gave %d bytes, Len is %d, want %d: %v", n, s.Len(), len(want), err)
	}
	beyond := make([]byte, len(want)+1)
	for _, offset := range []int{0, len(want) / 3, len(want)} {
		if n, err := s.ReadAt(beyond, int64(offset)); !errors.Is(err, io.EOF) || !bytes.Equal(beyond[:n], want[offset:]) {
			t.Errorf("ReadAt %d gave %d bytes of %d: %v", offset, n, len(want), err)
		}
	}
}

func TestSpoolGivesBackWhatWasWritten(t *testing.T) {
	for _, budget := range []int64{0, 100, 50_000, 1 << 30} {
		for _, size := range []int{0, 1, maxTail, maxTail + 1, 2*maxChunk + 7} {
			for _, largestWrite := range []int{9, 3 * maxTail, 3 * maxChunk} {
				b := NewBudget(budget)
				s := b.New()
				want := fill(t, s, size, largestWrite)
				checkHolds(t, s, want)
				checkHolds(t, s, append(want, fill(t, s, 100, largestWrite)...))
				s.Close()
				if t.Failed() || b.free.Load() != budget {
					t.Fatalf("budget %d, size %d, writes up to %d: %d is free", budget, size, largestWrite, b.free.Load())
				}
			}
		}
	}
}

func TestSpoolReadsAtEveryOffset(t *testing.T) {
	s := NewBudget(1000).New()
	defer s.Close()
	want := fill(t, s, 2*maxTail, 50)
	if err := iotest.TestReader(io.NewSectionReader(s, 0, s.Len()), want); err != nil {
		t.Error(err)
	}
}

func TestOrderSurvivesMemoryFreedAfterSpilling(t *testing.T) {
	b := NewBudget(maxChunk)
	hog, s := b.New(), b.New()
	defer s.Close()
	fill(t, hog, maxChunk, 100)
	want := fill(t, s, 100, 10)
	hog.Close()
	checkHolds(t, s, append(want, fill(t, s, 200, 10)...))
}

func TestSmallSpoolsStaySmallAndOpenNoFile(t *testing.T) {
	b := NewBudget(10 * minChunk)
	for i := range 500 {
		s := b.New()
		t.Cleanup(s.Close)
		fill(t, s, 20, 4)
		if s.file != nil || s.spilling != (i >= 10) {
			t.Fatalf("spool %d: file is %v, spilling is %t", i, s.file, s.spilling)
		}
	}
}

func TestSpoolsShareABudgetConcurrently(t *testing.T) {
	const budget = 100_000
	b := NewBudget(budget)
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			s := b.New()
			defer s.Close()
			checkHolds(t, s, fill(t, s, 40_000+i, 100))
			if free := b.free.Load(); free < 0 {
				t.Errorf("the budget is overdrawn by %d", -free)
			}
		})
	}
	wg.Wait()
	if free := b.free.Load(); free != budget {
		t.Errorf("%d is free, want %d", free, budget)
	}
}

func TestFileIsPrivateNamelessAndClosed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s := NewBudget(0).New()
	fill(t, s, 2*maxTail, 100)
	f, ok := s.file.(*os.File)
	if !ok {
		t.Fatal("it has no file")
	}
	if info, err := f.Stat(); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v: %v", info, err)
	}
	if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
		t.Errorf("the directory holds %v: %v", names, err)
	}
	s.Close()
	if _, err := f.Stat(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after Close the file gives %v", err)
	}
}

func TestCloseIsFinalAndSafeToRepeat(t *testing.T) {
	b := NewBudget(1000)
	s := b.New()
	fill(t, s, 100, 10)
	s.Close()
	s.Close()
	if _, err := s.Write([]byte{1}); !errors.Is(err, fs.ErrClosed) || b.free.Load() != 1000 {
		t.Errorf("a later write gives %v, and %d is free", err, b.free.Load())
	}
}

type fullDisk struct{ file }

func (fullDisk) Write([]byte) (int, error) { return 0, &fs.PathError{Op: "write", Err: syscall.ENOSPC} }

func TestFileErrorsReachTheClientAndStay(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	for code, f := range map[string]file{pgerrcode.DiskFull: fullDisk{}, pgerrcode.IOError: nil} {
		s := NewBudget(0).New()
		s.file = f
		_, writing := s.Write(make([]byte, maxTail+1))
		_, copying := s.WriteTo(io.Discard)
		_, reading := s.ReadAt([]byte{0}, 0)
		for _, err := range []error{writing, copying, reading} {
			if err == nil || sqlerr.From(err).Code != code || sqlerr.From(err).Hint == "" {
				t.Errorf("got %v, want %s with a hint", err, code)
			}
		}
	}
}
