package kinds

import (
	"context"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/registry/rest"
)

// WarmCEL builds the environment that all CEL rules share, which takes longer than compiling them.
func WarmCEL() { environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()) }

// addStrategies leaves the CEL rules uncompiled until an object has to be validated, so that reading never pays for them.
func addStrategies(rules *Rules, kind *Kind, props *apiextensions.JSONSchemaProps, structural *structuralschema.Structural) error {
	validator, _, err := validation.NewSchemaValidator(props)
	if err != nil {
		return err
	}
	var status *apiextensions.CustomResourceSubresourceStatus
	var statusValidator validation.SchemaValidator
	if kind.HasStatus {
		status = &apiextensions.CustomResourceSubresourceStatus{}
		statusProps := props.Properties["status"]
		if statusValidator, _, err = validation.NewSchemaValidator(&statusProps); err != nil {
			return err
		}
	}
	build := func(s *structuralschema.Structural) (Strategy, rest.UpdateResetFieldsStrategy) {
		strategy := customresource.NewStrategy(rules.Typer, kind.Namespaced, kind.GroupVersionKind, validator, statusValidator, s, status, nil, nil)
		return strategy, customresource.NewStatusStrategy(strategy)
	}
	compiled := sync.OnceValues(func() (Strategy, rest.UpdateResetFieldsStrategy) { return build(structural) })
	plain, plainStatus := build(nil)
	rules.Strategy = withAdmission(kind, lazyStrategy{plain, compiled})
	if kind.HasStatus {
		rules.Status = lazyStatusStrategy{plainStatus, compiled}
	}
	rules.Warm = func() { compiled() }
	return nil
}

type lazyStrategy struct {
	Strategy
	compiled func() (Strategy, rest.UpdateResetFieldsStrategy)
}

func (s lazyStrategy) Validate(ctx context.Context, o runtime.Object) field.ErrorList {
	strategy, _ := s.compiled()
	return strategy.Validate(ctx, o)
}

func (s lazyStrategy) ValidateUpdate(ctx context.Context, o, old runtime.Object) field.ErrorList {
	strategy, _ := s.compiled()
	return strategy.ValidateUpdate(ctx, o, old)
}

type lazyStatusStrategy struct {
	rest.UpdateResetFieldsStrategy
	compiled func() (Strategy, rest.UpdateResetFieldsStrategy)
}

func (s lazyStatusStrategy) ValidateUpdate(ctx context.Context, o, old runtime.Object) field.ErrorList {
	_, strategy := s.compiled()
	return strategy.ValidateUpdate(ctx, o, old)
}
