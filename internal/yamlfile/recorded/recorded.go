// Package recorded holds the readers' tests to tables of what ansible-core did.
// internal/inventory/testdata/record.py writes the tables.
package recorded

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"kk.dev/kk/internal/value"
)

// Row is an input, and Python's repr of the result. Want is nil if Ansible refused the input.
type Row struct {
	Input string
	Want  *string
}

// Rows returns a table from the calling package's testdata.
func Rows(t testing.TB, table string) (rows []Row) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", table+".recorded.json"))
	if err == nil {
		err = json.Unmarshal(data, &rows)
	}
	if err != nil || len(rows) == 0 {
		t.Fatalf("table %s has %d rows: %v", table, len(rows), err)
	}
	return rows
}

// Check expects read to give what Ansible gave for each row, and to refuse what it refused.
func Check(t *testing.T, table string, read func(input string) (value.Value, error)) {
	t.Helper()
	for _, row := range Rows(t, table) {
		v, err := read(row.Input)
		switch got := value.Repr(Text(v)); {
		case row.Want == nil && err == nil:
			t.Errorf("%q gives %s, and Ansible refuses it", row.Input, got)
		case row.Want != nil && err != nil:
			t.Errorf("%q is refused (%v), and Ansible gives %s", row.Input, err, *row.Want)
		case row.Want != nil && got != *row.Want:
			t.Errorf("%q gives %s, and Ansible %s", row.Input, got, *row.Want)
		}
	}
}

// Seed adds a table's inputs to a fuzz target.
func Seed(f *testing.F, table string) {
	f.Helper()
	for _, row := range Rows(f, table) {
		f.Add(row.Input)
	}
}

// Text returns v with each Template replaced by its text.
func Text(v value.Value) value.Value {
	switch v := v.(type) {
	case value.Template:
		return v.Text
	case value.List:
		list := make(value.List, len(v))
		for i, item := range v {
			list[i] = Text(item)
		}
		return list
	case *value.Map:
		m := &value.Map{}
		for key, item := range v.All() {
			m.Set(Text(key), Text(item))
		}
		return m
	}
	return v
}
