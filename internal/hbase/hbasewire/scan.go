package hbasewire

// RegionSpecifier returns the message that addresses a region by its full name.
func RegionSpecifier(name string) Message {
	const kind, value, fullName = 1, 2, 1
	return Message{}.Uint(kind, fullName).Text(value, name)
}

// HashSpecifier is like RegionSpecifier, for the region's encoded name. A region server takes
// every specifier for a full name, whatever its type, and reads only the encoded name at its end.
func HashSpecifier(hash string) Message { return RegionSpecifier("." + hash + ".") }

// Column returns the message that names some columns of a family, or with none all of them.
func Column(family string, qualifiers ...string) Message {
	const familyName, qualifierName = 1, 2
	m := Message{}.Text(familyName, family)
	for _, qualifier := range qualifiers {
		m = m.Text(qualifierName, qualifier)
	}
	return m
}

// A Scan reads some rows of one region in one call, and leaves no scanner behind.
type Scan struct {
	Region string
	Column Message
	// From is the first row and To the last. An empty one is open.
	From, To []byte
	Reversed bool
	// Rows is the most that are wanted. A server may return fewer, to keep its answer small.
	Rows int
}

// Call returns the request.
func (s Scan) Call() Call {
	const region, scan, numberOfRows, closeScanner = 1, 2, 4, 5
	const column, startRow, stopRow, reversed, includeStopRow, readType, positionalRead = 1, 3, 4, 15, 22, 23, 2
	return Call{Method: "Scan", Body: Message{}.
		Bytes(region, RegionSpecifier(s.Region)).
		Bytes(scan, Message{}.Bytes(column, s.Column).Bytes(startRow, s.From).Bytes(stopRow, s.To).
			Bool(reversed, s.Reversed).Bool(includeStopRow, true).Uint(readType, positionalRead)).
		Uint(numberOfRows, uint64(s.Rows)).Bool(closeScanner, true)}
}

// ReadRows shows visit each row of the reply to a Scan, as at least one cell. It must not keep them.
func ReadRows(reply Reply, visit func(row []Cell)) error {
	const cellsPerResult, results = 1, 5
	var d Decoder
	var row []Cell
	show := func(cells []Cell) {
		row = cells
		if len(row) > 0 && d.Err == nil {
			visit(row)
		}
	}
	for f := range d.Fields(reply.Body) {
		switch f.Number {
		case results:
			show(d.Result(row[:0], f, &reply.Cells))
		case cellsPerResult:
			for count := range f.Uints {
				show(d.AppendCells(row[:0], &reply.Cells, count))
			}
		}
	}
	return d.Err
}
