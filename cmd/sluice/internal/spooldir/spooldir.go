// Package spooldir is the work of "sluice spool": it shows, exports and drains a directory that no service holds.
package spooldir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/spool"
)

// With holds the directory of an existing spool while act runs.
func With(dir string, act func(*spool.Spool) error) error {
	if err := checkOwner(dir); err != nil {
		return err
	}
	s, err := spool.OpenDir(dir)
	if errors.Is(err, spool.ErrLocked) {
		return fmt.Errorf("a running process holds %s: stop it first, or see the spool on that service's monitor page or in its metrics", plain(dir))
	} else if err != nil {
		return errors.New(plain(err.Error()))
	}
	return errors.Join(act(s), s.Close(context.Background()))
}

// state is the part of a spool's statistics that its directory holds. The size limit is the service's.
type state struct {
	Format    int                 `json:"format"`
	Backlog   sluice.Backlog      `json:"backlog"`
	Refused   int64               `json:"refused"`
	UsedBytes int64               `json:"used_bytes"`
	DiskBytes int64               `json:"disk_bytes"`
	Error     string              `json:"error,omitempty"`
	Tables    []sluice.SpoolTable `json:"tables"`
}

// Status prints what the spool holds, and fails afterwards if it is damaged.
func Status(out io.Writer, s *spool.Spool, asJSON bool) (err error) {
	stats := s.Stats().Spool
	now := state{1, stats.Backlog, stats.Refused, stats.UsedBytes, stats.DiskBytes, stats.Error, append([]sluice.SpoolTable{}, stats.Tables...)}
	if asJSON {
		err = writeJSON(out, now)
	} else {
		err = now.writeText(out)
	}
	if now.Error != "" {
		return errors.New(plain(now.Error))
	}
	return err
}

func (s state) writeText(out io.Writer) error {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(columns, "backlog\t%s\n", describe(s.Backlog))
	for _, t := range s.Tables {
		fmt.Fprintf(columns, "  %s\t%s\n", plain(t.Name), describe(t.Backlog))
	}
	fmt.Fprintf(columns, "refused\t%s\n", Records(s.Refused))
	fmt.Fprintf(columns, "space\t%s used, in %s of files\n", size(s.UsedBytes), size(s.DiskBytes))
	return columns.Flush()
}

func describe(b sluice.Backlog) string {
	if b.Records == 0 {
		return Records(0)
	}
	return fmt.Sprintf("%s, %s, the oldest %v", Records(b.Records), size(b.Bytes), b.Oldest.Round(time.Second))
}
