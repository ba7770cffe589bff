package hbasewire

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/sluice/sluice/internal/network/protobuf"
)

// A CellType says whether a cell holds a value or hides older ones.
type CellType byte

// The types of cell that this client writes.
const (
	PutCell      CellType = 4
	DeleteColumn CellType = 12
	DeleteFamily CellType = 14
)

const (
	// ServerTime is the timestamp that a server replaces with its own.
	ServerTime = math.MaxInt64
	// MaxRow and MaxFamily are the lengths that a cell can express.
	MaxRow, MaxFamily = math.MaxInt16, math.MaxInt8
	// CellOverhead is the size of a cell without its row, family, qualifier and value.
	CellOverhead = cellHead + keyOverhead

	cellHead    = 12 // the lengths of the rest, the key and the value
	keyOverhead = 12 // the lengths of the row and the family, the timestamp and the type

	// minInlineCell is the six fields that a server always writes, with a byte each of row and family.
	// It keeps what is allocated in proportion to the answer, as CellOverhead does for a block.
	minInlineCell = 14
)

// A Block is cells back to back, in the form of Java's KeyValueCodecWithTags.
type Block []byte

// AppendKey appends a cell up to its value, whose valueSize bytes the caller appends next.
func (b Block) AppendKey(row []byte, family, qualifier string, timestamp int64, kind CellType, valueSize int) Block {
	keySize := keyOverhead + len(row) + len(family) + len(qualifier)
	b = binary.BigEndian.AppendUint32(b, uint32(cellHead-4+keySize+valueSize))
	b = binary.BigEndian.AppendUint32(b, uint32(keySize))
	b = binary.BigEndian.AppendUint32(b, uint32(valueSize))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(row))), row...)
	b = append(append(b, byte(len(family))), family...)
	b = append(b, qualifier...)
	return append(binary.BigEndian.AppendUint64(b, uint64(timestamp)), byte(kind))
}

// AppendTTL gives the block's last cell, which begins at start, a TTL of its own. A ttl of 0 changes nothing.
func (b Block) AppendTTL(start int, ttl time.Duration) Block {
	const ttlTag, tagSize = 8, 1 + 8
	if ttl == 0 {
		return b
	}
	b = binary.BigEndian.AppendUint16(b, 2+tagSize) // the size of all tags
	b = append(binary.BigEndian.AppendUint16(b, tagSize), ttlTag)
	b = binary.BigEndian.AppendUint64(b, uint64(ttl.Milliseconds()))
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

// A Cell is a view of a cell in an answer.
type Cell struct {
	Row, Family, Qualifier, Value []byte
	Timestamp                     int64
}

// A Decoder reads the messages of one answer, and the cells in them or in its block.
type Decoder struct{ protobuf.Decoder }

// Cell takes the first cell off a block, and skips any tags after its value.
func (d *Decoder) Cell(block *Block) (c Cell, ok bool) {
	b := *block
	if len(b) < CellOverhead {
		d.Fail("cells are missing")
		return Cell{}, false
	}
	size, keySize, valueSize := 4+int(binary.BigEndian.Uint32(b)), int(binary.BigEndian.Uint32(b[4:])), int(binary.BigEndian.Uint32(b[8:]))
	if size > len(b) || size < cellHead+keySize+valueSize || keySize < keyOverhead {
		d.Fail("a cell's lengths disagree")
		return Cell{}, false
	}
	key := b[cellHead:][:keySize]
	rowSize := int(binary.BigEndian.Uint16(key))
	names := keySize - keyOverhead - rowSize
	if names < 0 || int(key[2+rowSize]) > names {
		d.Fail("a cell's key is cut short")
		return Cell{}, false
	}
	column, familySize := key[3+rowSize:][:names], key[2+rowSize]
	*block = b[size:]
	return Cell{
		Row: key[2:][:rowSize], Family: column[:familySize], Qualifier: column[familySize:], Value: b[cellHead+keySize:][:valueSize],
		Timestamp: int64(binary.BigEndian.Uint64(key[keySize-9:])),
	}, true
}

// AppendCells takes count cells off a block. The block, not the count, bounds what is allocated.
func (d *Decoder) AppendCells(cells []Cell, block *Block, count uint64) []Cell {
	for range count {
		c, ok := d.Cell(block)
		if !ok {
			break
		}
		cells = append(cells, c)
	}
	return cells
}

// Result appends the cells of a Result message, which are in it or in the block.
func (d *Decoder) Result(cells []Cell, result Field, block *Block) []Cell {
	const inlineCell, associatedCellCount = 1, 2
	for f := range result.Fields() {
		switch f.Number {
		case inlineCell:
			d.Require(len(f.Bytes()) >= minInlineCell, "a cell lacks fields")
			if d.Err == nil {
				cells = append(cells, readInlineCell(f))
			}
		case associatedCellCount:
			cells = d.AppendCells(cells, block, f.Uint())
		}
	}
	return cells
}

func readInlineCell(m Field) Cell {
	const row, family, qualifier, timestamp, value = 1, 2, 3, 4, 6
	return Cell{
		Row: m.Get(row).Bytes(), Family: m.Get(family).Bytes(), Qualifier: m.Get(qualifier).Bytes(),
		Value: m.Get(value).Bytes(), Timestamp: m.Get(timestamp).Int(),
	}
}
