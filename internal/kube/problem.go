package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Problem refuses the field at a path. It leaves out the field's value, which may be a secret in the wrong place.
func Problem(path, format string, args ...any) *field.Error {
	return &field.Error{Type: field.ErrorTypeInvalid, Field: path, BadValue: field.OmitValueType{}, Detail: fmt.Sprintf(format, args...)}
}

// Item is the path of a list's element.
func Item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
