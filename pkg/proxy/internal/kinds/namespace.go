package kinds

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func namespaces() *Kind {
	type namespace = *corev1.Namespace
	return (&native[namespace]{
		validName: apivalidation.ValidateNamespaceName,
		prepare:   prepareNamespace,
		validate:  validateNamespace,
		fields:    func(n namespace) fields.Set { return fields.Set{"status.phase": string(n.Status.Phase)} },
		columns: []column[namespace]{
			nameColumn[namespace](),
			{name: "Status", typ: "string", cell: func(n namespace) any { return string(n.Status.Phase) }},
			ageColumn[namespace](),
		},
	}).define(Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace"),
		Plural:           "namespaces", Singular: "namespace", ShortNames: []string{"ns"},
	})
}

func labelNamespace(n *corev1.Namespace) {
	if n.Name != "" {
		metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
	}
}

func prepareNamespace(n, old *corev1.Namespace) {
	labelNamespace(n)
	if old != nil {
		n.Spec, n.Status = old.Spec, old.Status
		return
	}
	n.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceActive}
	if !slices.Contains(n.Spec.Finalizers, corev1.FinalizerKubernetes) {
		n.Spec.Finalizers = append(n.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func validateNamespace(n, _ *corev1.Namespace) field.ErrorList {
	if len(n.Spec.Finalizers) > 1 {
		return field.ErrorList{field.Forbidden(field.NewPath("spec", "finalizers"),
			"the embedded API has no finalize subresource to remove these with; use metadata.finalizers")}
	}
	return nil
}

// validateFinalizers holds Kubernetes' own kinds to a rule that for custom kinds is only a warning.
func validateFinalizers(finalizers []string) (errs field.ErrorList) {
	standard := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, name := range finalizers {
		if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
			errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers").Index(i), name, "needs a domain, as in example.com/"+name))
		}
	}
	return errs
}
