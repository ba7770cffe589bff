package textfile

import "io"

// NewLineReader is NewReader for text that is split at LF. If the first line ends
// in a lone CR, as in a "Macintosh" export, every line end becomes LF. Otherwise
// the later lines pass unchanged, so that a CR inside one of them is kept.
func NewLineReader(input io.Reader) io.Reader { return &lineEnds{input: NewReader(input)} }

// lineEnds passes a CR on as LF at once, so that it never waits for the byte behind it.
type lineEnds struct {
	input   io.Reader
	ended   int
	afterCR bool
	endsLF  bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.input.Read(p)
	kept := 0
	for i, b := range p[:n] {
		if l.endsLF {
			return kept + copy(p[kept:], p[i:n]), err
		}
		restOfCRLF := l.afterCR && b == '\n'
		l.afterCR = b == '\r'
		if !restOfCRLF {
			if b == '\r' || b == '\n' {
				p[i] = '\n'
				l.ended++
			}
			p[kept] = p[i]
			kept++
		}
		l.endsLF = b == '\n' && l.ended == 1
	}
	return kept, err
}
