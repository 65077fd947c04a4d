package kinds

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func leases() *Kind {
	type lease = *coordinationv1.Lease
	return (&native[lease]{
		createOnUpdate: true,
		needVersion:    true,
		validate:       validateLease,
		columns: []column[lease]{
			nameColumn[lease](),
			{name: "Holder", typ: "string", cell: func(l lease) any { return ptr.Deref(l.Spec.HolderIdentity, "") }},
			ageColumn[lease](),
		},
	}).define(Kind{
		GroupVersionKind: coordinationv1.SchemeGroupVersion.WithKind("Lease"),
		Plural:           "leases", Singular: "lease", Namespaced: true,
	})
}

func validateLease(l, _ *coordinationv1.Lease) (errs field.ErrorList) {
	if seconds := ptr.Deref(l.Spec.LeaseDurationSeconds, 1); seconds <= 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "leaseDurationSeconds"), seconds, "must be greater than 0"))
	}
	if count := ptr.Deref(l.Spec.LeaseTransitions, 0); count < 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "leaseTransitions"), count, "must not be negative"))
	}
	return errs
}
