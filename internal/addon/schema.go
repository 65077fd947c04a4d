package addon

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// checkValues holds values to the schemas of a chart and its subcharts. It reads no other file, and no URL.
func checkValues(c *chart.Chart, values map[string]any) (warnings []string, err error) {
	var problems []error
	if len(c.Schema) > 0 {
		var remote *jsonschema.LoadURLError
		if err := validate(c.Schema, values); errors.As(err, &remote) {
			warnings = append(warnings, fmt.Sprintf("the values of chart %s are not checked, as its schema refers to %s", c.Name(), remote.URL))
		} else if err != nil {
			problems = append(problems, fmt.Errorf("the values do not suit the schema of chart %s: %w", c.Name(), err))
		}
	}
	for _, sub := range c.Dependencies() {
		if own, ok := values[sub.Name()].(map[string]any); ok {
			more, err := checkValues(sub, own)
			warnings, problems = append(warnings, more...), append(problems, err)
		}
	}
	return warnings, errors.Join(problems...)
}

func validate(text []byte, values map[string]any) error {
	const location = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, document); err != nil {
		return err
	}
	schema, err := compiler.Compile(location)
	if err != nil {
		return err
	}
	if err := schema.Validate(values); err != nil {
		// The first line only names the location.
		_, causes, _ := strings.Cut(err.Error(), "\n")
		return errors.New(causes)
	}
	return nil
}
