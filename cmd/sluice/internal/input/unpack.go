package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindow is the most that the zstd command itself accepts unless it is told otherwise.
const maxWindow = 128 << 20

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
	// pzstdMagic is the skippable frame with which pzstd begins.
	pzstdMagic = "\x50\x2a\x4d\x18"
)

// otherKinds are the files that are mistaken for input, by their first bytes.
var otherKinds = []struct{ magic, kind string }{
	{"PK\x03\x04", "a workbook or a zip archive; save the sheet as CSV UTF-8, or unzip it"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV UTF-8"},
	{"PAR1\x15", "a Parquet file; export it as JSON Lines or CSV"},
	{"Obj\x01", "an Avro file; export it as JSON Lines"},
	{"\xfd7zXZ\x00", "compressed with xz; only gzip and zstd are read"},
	{"BZh91AY&SY", "compressed with bzip2; only gzip and zstd are read"},
	{"%PDF-", "a PDF document, not JSON or CSV"},
	{"<?xml", "XML, not JSON or CSV"},
}

// unpack undoes gzip or zstd, and refuses what is known not to be text.
func unpack(raw io.Reader) (_ io.Reader, release func(), err error) {
	packed := bufio.NewReader(raw)
	text, release := packed, func() {}
	head, err := headOf(packed)
	switch {
	case err != nil:
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		var r *gzip.Reader
		if r, err = gzip.NewReader(packed); err == nil {
			text = bufio.NewReader(decompressed{r, "gzip"})
			head, err = headOf(text)
		}
	case bytes.HasPrefix(head, []byte(zstdMagic)), bytes.HasPrefix(head, []byte(pzstdMagic)):
		var r *zstd.Decoder
		if r, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			text, release = bufio.NewReader(decompressed{r, "zstd"}), r.Close
			head, err = headOf(text)
		}
	}
	for _, other := range otherKinds {
		if bytes.HasPrefix(head, []byte(other.magic)) {
			err = errors.New("the input is " + other.kind)
		}
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return text, release, nil
}

// headOf returns the first bytes. It waits for no more than a line, which may be all that has been typed.
func headOf(r *bufio.Reader) ([]byte, error) {
	const longestMagic = 10
	for size := 1; ; size++ {
		head, err := r.Peek(size)
		if errors.Is(err, io.EOF) {
			return head, nil
		}
		if err != nil || size == longestMagic || head[size-1] == '\n' || head[size-1] == '\r' {
			return head, err
		}
	}
}

// decompressed names the compression in its errors, since "unexpected EOF" alone would seem to be about the text.
type decompressed struct {
	io.Reader
	name string
}

func (d decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = fmt.Errorf("the zstd window is larger than the limit of %d MiB; compress without --long", maxWindow>>20)
	case err != nil && !errors.Is(err, io.EOF):
		err = fmt.Errorf("the %s data is cut short or damaged: %w", d.name, err)
	}
	return n, err
}
