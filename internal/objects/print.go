package objects

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/ui"
)

// Formats are the values of -o. Without one, objects are printed as a table.
var Formats = []string{"wide", "name", "json", "yaml"}

// NeedsRows reports whether a format prints from the API's tables rather than whole objects.
func NeedsRows(format string) bool { return format != "json" && format != "yaml" }

// Printer prints what a Lister reads.
type Printer struct {
	Out    io.Writer
	Format string
	Lister *Lister
	// Stream prints objects one by one rather than as a List, for a watch.
	Stream bool

	widths []int
}

// Print may be called again with later items, which continue the same table or stream.
func (p *Printer) Print(items ...Item) error {
	var (
		out strings.Builder
		err error
	)
	switch p.Format {
	case "name":
		for _, item := range items {
			fmt.Fprintf(&out, "%s/%s\n", p.Lister.Kind.Singular(), item.Name)
		}
	case "json", "yaml":
		err = p.objects(&out, items)
	default:
		p.table(&out, items)
	}
	if err == nil {
		_, err = io.WriteString(p.Out, out.String())
	}
	return err
}

// document is an object of any kind, taken apart only at the top.
type document map[string]json.RawMessage

func (p *Printer) objects(out *strings.Builder, items []Item) error {
	documents := make([]document, len(items))
	for i, item := range items {
		var err error
		if documents[i], err = p.document(item); err != nil {
			return err
		}
	}
	if !p.Stream && len(p.Lister.Names) != 1 {
		list, err := json.Marshal(documents)
		if err != nil {
			return err
		}
		documents = []document{{"apiVersion": []byte(`"v1"`), "kind": []byte(`"List"`), "items": list}}
	}
	for _, d := range documents {
		text, err := json.MarshalIndent(d, "", "  ")
		if err == nil && p.Format == "yaml" {
			text, err = yaml.JSONToYAML(text)
		}
		if err != nil {
			return err
		}
		if p.Format == "yaml" && p.Stream {
			out.WriteString("---\n")
		}
		out.WriteString(strings.TrimSuffix(string(text), "\n") + "\n")
	}
	return nil
}

// document adds the kind, which the items of some lists lack, and drops the record of field owners.
func (p *Printer) document(item Item) (d document, err error) {
	if err := json.Unmarshal(item.JSON, &d); err != nil {
		return nil, err
	}
	d["apiVersion"], d["kind"] = fmt.Appendf(nil, "%q", p.Lister.Kind.GroupVersion()), fmt.Appendf(nil, "%q", p.Lister.Kind.Kind)
	item.ManagedFields = nil
	d["metadata"], err = json.Marshal(item.ObjectMeta)
	return d, err
}

func (p *Printer) table(out *strings.Builder, items []Item) {
	var rows [][]string
	if p.widths == nil && len(items) > 0 {
		rows = append(rows, p.row("NAMESPACE", func(i int) string { return strings.ToUpper(p.Lister.Columns[i].Name) }))
		p.widths = make([]int, len(rows[0]))
	}
	for _, item := range items {
		rows = append(rows, p.row(item.Namespace, func(i int) string {
			if i >= len(item.Row.Cells) || item.Row.Cells[i] == nil {
				return "-"
			}
			if number, ok := item.Row.Cells[i].(float64); ok {
				return fmt.Sprintf("%.f", number)
			}
			return oneLine(fmt.Sprint(item.Row.Cells[i]))
		}))
	}
	for _, row := range rows {
		for i, cell := range row {
			p.widths[i] = max(p.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s   ", p.widths[i], cell)
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}

func (p *Printer) row(namespace string, cell func(column int) string) (row []string) {
	if p.Lister.Namespace == "" && !p.Lister.Kind.ClusterWide {
		row = append(row, namespace)
	}
	for i, column := range p.Lister.Columns {
		if column.Priority == 0 || p.Format == "wide" {
			row = append(row, cell(i))
		}
	}
	return row
}

func oneLine(text string) string { return strings.Join(strings.Fields(ui.Safe(text)), " ") }
