package executor

import "github.com/pgshunt/pgshunt/wire"

// maxPage bounds the rows that a paged stream holds in memory.
const maxPage = 1000

// readPage reads a page to its end, beginning with a frame that has been read already.
func (s *stream) readPage(frame wire.Frame) (err error) {
	for s.page = nil; frame != nil && err == nil; frame, err = s.read() {
		s.page = append(s.page, frame...)
	}
	return err
}

func (s *stream) nextOfPage() (frame wire.Frame, err error) {
	if err := fetchPages([]*stream{s}, s.pageSize); err != nil {
		return nil, err
	}
	frame, s.page = wire.CutFrame(s.page)
	return frame, nil
}

// fetchPages fetches, all at once, the next page of each stream that has used up its last. Pages grow as reading goes on.
func fetchPages(streams []*stream, size int) error {
	spent := func(s *stream) bool { return len(s.page) == 0 && s.suspended }
	for _, s := range streams {
		if spent(s) {
			if err := s.conn.Fetch(s.portal, min(max(size, s.pageSize), maxPage)); err != nil {
				return err
			}
		}
	}
	for _, s := range streams {
		if !spent(s) {
			continue
		}
		s.suspended = false
		if s.exec.cursorPortal == "" {
			s.pageSize = min(2*max(size, s.pageSize), maxPage)
		}
		frame, err := s.read()
		if err == nil {
			err = s.readPage(frame)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
