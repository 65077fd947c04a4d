package kinds

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// withAdmission adds the checks that a CRD cannot express. Writes to a status never meet them.
func withAdmission(kind *Kind, strategy Strategy) Strategy {
	if kind.GroupVersionKind == v1alpha1.GroupVersion.WithKind("KKCluster") {
		return clusterAdmission{strategy}
	}
	return strategy
}

// clusterAdmission sees only objects that fit the schema, as a webhook does.
type clusterAdmission struct{ Strategy }

func (a clusterAdmission) Validate(ctx context.Context, o runtime.Object) field.ErrorList {
	if errs := a.Strategy.Validate(ctx, o); len(errs) > 0 {
		return errs
	}
	cluster, errs := asCluster(o)
	if errs != nil {
		return errs
	}
	return clusterspec.Check(cluster)
}

func (a clusterAdmission) ValidateUpdate(ctx context.Context, o, old runtime.Object) field.ErrorList {
	if errs := a.Strategy.ValidateUpdate(ctx, o, old); len(errs) > 0 {
		return errs
	}
	cluster, errs := asCluster(o)
	stored, storedErrs := asCluster(old)
	if errs = append(errs, storedErrs...); errs != nil {
		return errs
	}
	return clusterspec.CheckUpdate(cluster, stored)
}

func asCluster(o runtime.Object) (*v1alpha1.KKCluster, field.ErrorList) {
	var cluster v1alpha1.KKCluster
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.(*unstructured.Unstructured).Object, &cluster); err != nil {
		return nil, field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	return &cluster, nil
}
