package get

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonvalue"
)

type line struct {
	Key jsonvalue.Value `json:"key"`
	// KeyIsHex tells put that the key, which is printed as it was given, is not its own text.
	KeyIsHex bool                       `json:"key_is_hex,omitempty"`
	Found    *bool                      `json:"found,omitempty"`
	Value    jsonvalue.Value            `json:"value,omitempty"`
	Fields   map[string]jsonvalue.Value `json:"fields,omitempty"`
	Error    string                     `json:"error,omitempty"`
}

func lineOf(key string, isHex bool, result sluice.Result) line {
	if result.Err != nil {
		return line{Key: jsonvalue.Text(key), Error: brief.Error(result.Err)}
	}
	l := line{Key: jsonvalue.Text(key), KeyIsHex: isHex, Found: &result.Found, Fields: jsonvalue.Object(result.Fields)}
	if result.Value != nil {
		l.Value = jsonvalue.Text(string(result.Value))
	}
	return l
}
