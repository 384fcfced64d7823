package spool

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// A file is what a spool needs of the one it spills to.
type file interface {
	io.WriteCloser
	io.ReaderAt
}

// createUnlinked returns a private file without a name, so that not even a crash leaves rows behind.
func createUnlinked() (file, error) {
	f, err := os.CreateTemp("", "pgshunt-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// errFile words a failure of the temporary file for the client.
func errFile(err error) error {
	message := "the router could not keep gathered rows in a temporary file: " + err.Error()
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return sqlerr.New(pgerrcode.DiskFull, message,
			"Free space in the router's temporary directory, set its TMPDIR to a larger disk, or make the statement gather fewer rows.")
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return sqlerr.New(pgerrcode.InsufficientResources, message, "Raise the router's limit on open files.")
	}
	return sqlerr.New(pgerrcode.IOError, message, "Check that the router's TMPDIR is a writable directory on a working disk.")
}
