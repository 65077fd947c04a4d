package kinds

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func secrets() *Kind {
	type secret = *corev1.Secret
	return (&native[secret]{
		validate: validateSecret,
		fields:   func(s secret) fields.Set { return fields.Set{"type": string(s.Type)} },
		columns: []column[secret]{
			nameColumn[secret](),
			{name: "Type", typ: "string", cell: func(s secret) any { return string(s.Type) }},
			{name: "Data", typ: "string", cell: func(s secret) any { return int64(len(s.Data)) }},
			ageColumn[secret](),
		},
	}).define(Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"),
		Plural:           "secrets", Singular: "secret", Namespaced: true,
	})
}

func configMaps() *Kind {
	type configMap = *corev1.ConfigMap
	return (&native[configMap]{
		validate: validateConfigMap,
		columns: []column[configMap]{
			nameColumn[configMap](),
			{name: "Data", typ: "string", cell: func(c configMap) any { return int64(len(c.Data) + len(c.BinaryData)) }},
			ageColumn[configMap](),
		},
	}).define(Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		Plural:           "configmaps", Singular: "configmap", ShortNames: []string{"cm"}, Namespaced: true,
	})
}

func defaultSecret(s *corev1.Secret) {
	if s.Type == "" {
		s.Type = corev1.SecretTypeOpaque
	}
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = map[string][]byte{}
	}
	for key, text := range s.StringData {
		s.Data[key] = []byte(text)
	}
	s.StringData = nil
}

func validateSecret(s, old *corev1.Secret) field.ErrorList {
	data := field.NewPath("data")
	size, errs := validateKeys(data, s.Data)
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(data, "", corev1.MaxSecretSize))
	}
	errs = append(errs, validateSecretType(s)...)
	if old == nil {
		return errs
	}
	errs = append(errs, apivalidation.ValidateImmutableField(s.Type, old.Type, field.NewPath("type"))...)
	return append(errs, validateFrozen(old.Immutable, map[string]bool{
		"immutable": ptr.Deref(s.Immutable, false),
		"data":      maps.EqualFunc(s.Data, old.Data, bytes.Equal),
	})...)
}

// validateSecretType checks that a Secret has the keys that its type promises.
func validateSecretType(s *corev1.Secret) (errs field.ErrorList) {
	require := func(key string, present bool) {
		if !present {
			errs = append(errs, field.Required(field.NewPath("data").Key(key), ""))
		}
	}
	has := func(key string) bool { _, ok := s.Data[key]; return ok }
	requireJSON := func(key string) {
		var content map[string]json.RawMessage
		if require(key, has(key)); has(key) && json.Unmarshal(s.Data[key], &content) != nil {
			errs = append(errs, field.Invalid(field.NewPath("data").Key(key), field.OmitValueType{}, "must be a JSON object"))
		}
	}
	switch s.Type {
	case corev1.SecretTypeTLS:
		require(corev1.TLSCertKey, has(corev1.TLSCertKey))
		require(corev1.TLSPrivateKeyKey, has(corev1.TLSPrivateKeyKey))
	case corev1.SecretTypeSSHAuth:
		require(corev1.SSHAuthPrivateKey, len(s.Data[corev1.SSHAuthPrivateKey]) > 0)
	case corev1.SecretTypeBasicAuth:
		either := has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey)
		require(corev1.BasicAuthUsernameKey, either)
		require(corev1.BasicAuthPasswordKey, either)
	case corev1.SecretTypeDockercfg:
		requireJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		requireJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeServiceAccountToken:
		if s.Annotations[corev1.ServiceAccountNameKey] == "" {
			errs = append(errs, field.Required(field.NewPath("metadata", "annotations").Key(corev1.ServiceAccountNameKey), ""))
		}
	}
	return errs
}

func validateConfigMap(c, old *corev1.ConfigMap) field.ErrorList {
	textSize, errs := validateKeys(field.NewPath("data"), c.Data)
	binarySize, binaryErrs := validateKeys(field.NewPath("binaryData"), c.BinaryData)
	errs = append(errs, binaryErrs...)
	for key := range c.BinaryData {
		if _, twice := c.Data[key]; twice {
			errs = append(errs, field.Invalid(field.NewPath("data").Key(key), key, "is also a key of binaryData"))
		}
	}
	if textSize+binarySize > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	if old == nil {
		return errs
	}
	return append(errs, validateFrozen(old.Immutable, map[string]bool{
		"immutable":  ptr.Deref(c.Immutable, false),
		"data":       maps.Equal(c.Data, old.Data),
		"binaryData": maps.EqualFunc(c.BinaryData, old.BinaryData, bytes.Equal),
	})...)
}

func validateKeys[V string | []byte](path *field.Path, data map[string]V) (size int, errs field.ErrorList) {
	for key, value := range data {
		size += len(value)
		for _, problem := range validation.IsConfigMapKey(key) {
			errs = append(errs, field.Invalid(path.Key(key), key, problem))
		}
	}
	return size, errs
}

// validateFrozen refuses the fields that were not kept as they were, if the object was immutable.
func validateFrozen(immutable *bool, kept map[string]bool) (errs field.ErrorList) {
	if !ptr.Deref(immutable, false) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		if !kept[name] {
			errs = append(errs, field.Forbidden(field.NewPath(name), "field is immutable when `immutable` is set"))
		}
	}
	return errs
}
