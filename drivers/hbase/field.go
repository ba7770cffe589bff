package hbase

import (
	"errors"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// Fields of these names are not cells. No cell could have them, since a family cannot be empty.
const (
	ttlField        = ":ttl"
	durabilityField = ":durability"
	familyField     = ":family"
	versionsField   = ":versions"
	timeRangeField  = ":time range"
	// timestampField follows each cell in the result of a get that has one of the last two.
	timestampField = ":timestamp"
)

var (
	errFamily       = errors.New("a family has 1 to 127 bytes and no colon")
	errDurability   = errors.New("a durability is TableDefault, SkipWAL, AsyncWAL, SyncWAL or FsyncWAL")
	errDurabilities = errors.New("an atomic call takes one durability, and this has several")
)

// TTL returns a field that makes the cells of its record expire, counting from
// their timestamp. It takes at least a millisecond, and cannot outlast the family's own.
func TTL(d time.Duration) messages.Field { return messages.Duration(ttlField, d) }

// Family returns a field that names all columns of a family, to get or delete.
func Family(name string) messages.Field { return messages.String(familyField, name) }

// A Durability says how far a write has got when the server acknowledges it.
type Durability uint8

const (
	// TableDefault is what the table says, normally SyncWAL.
	TableDefault Durability = iota
	// SkipWAL leaves the write in memory only, so a crash loses it although it was Applied.
	SkipWAL
	// AsyncWAL logs the write soon afterwards. A crash meanwhile loses it.
	AsyncWAL
	// SyncWAL hands the write to the log's file system first.
	SyncWAL
	// FsyncWAL also has it forced to disk.
	FsyncWAL
)

// Field returns a field that gives its record this durability.
func (d Durability) Field() messages.Field { return messages.Int16(durabilityField, int16(d)) }

type writeOptions struct {
	durability Durability
	ttl        time.Duration
}

// isOption reports whether a field names no column or family. Route refuses options that it does not know.
func isOption(f *messages.Field) bool {
	return f.Name != "" && f.Name[0] == ':' && f.Name != familyField
}

// optionsOf returns the defaults, with the record's own options in their place.
func (d *writeDefaults) optionsOf(r *messages.Record) writeOptions {
	options := d.writeOptions
	for i := range r.Fields {
		switch f := &r.Fields[i]; f.Name {
		case ttlField:
			options.ttl = f.Duration()
		case durabilityField:
			options.durability = Durability(f.Int())
		}
	}
	return options
}

type column struct{ family, qualifier string }

// columnOf returns the column that a field names, or for a Family field just that.
func (d *writeDefaults) columnOf(f *messages.Field) column {
	if f.Name == familyField {
		return column{family: f.Text()}
	}
	return d.columnNamed(f.Name)
}

func (d *writeDefaults) columnNamed(name string) column {
	if family, qualifier, full := strings.Cut(name, ":"); full {
		return column{family, qualifier}
	}
	return column{d.value.family, name}
}

func validFamily(name string) bool {
	return name != "" && len(name) <= hbasewire.MaxFamily && strings.IndexByte(name, ':') < 0
}
