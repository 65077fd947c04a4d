package site

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/fleet/content"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// derivedName is that of the Service through which a member's pods reach an import.
func derivedName(service string) string {
	const suffix = "-clusterset"
	if len(service+suffix) > 63 {
		service = fmt.Sprintf("%.43s-%.8s", service, content.Digest(service))
	}
	return service + suffix
}

// importAll turns the imports into manifests, which are applied and pruned as any Work's.
func (s *Site) importAll(ctx context.Context, l *ledger, work fleet.Work) (status v1alpha1.WorkStatus, err error) {
	work.Spec.DeliveryPolicy, work.Deleted = v1alpha1.DeliveryPolicy{TakeOver: v1alpha1.TakeOverNever}, false
	var refused []v1alpha1.ObjectReport
	// A ServiceImport names the address of its derived Service, which a new one has only after the first pass.
	for pass, again := 0, true; pass < 2 && again; pass++ {
		work.Spec.Manifests, refused, again = nil, nil, false
		for _, imported := range work.Spec.Imports {
			objects, local, pending, err := s.objectsOf(ctx, l, imported)
			if err != nil {
				return status, err
			}
			if again = again || pending; local != nil {
				refused = append(refused, *local)
			}
			for _, object := range objects {
				kind, err := apiutil.GVKForObject(object, Scheme())
				object.GetObjectKind().SetGroupVersionKind(kind)
				text, encodeErr := json.Marshal(object)
				if err := errors.Join(err, encodeErr); err != nil {
					return status, err
				}
				work.Spec.Manifests = append(work.Spec.Manifests, runtime.RawExtension{Raw: text})
			}
		}
		if status, err = l.carryOut(ctx, work); err != nil {
			return status, err
		}
	}
	if len(refused) > 0 {
		status.Objects = slices.Concat(refused, status.Objects)[:min(len(refused)+len(status.Objects), maxObjects)]
		meta.SetStatusCondition(&status.Conditions, (&applying{work: work}).condition(v1alpha1.ConditionApplied, false, refused))
	}
	return status, s.nameClusters(ctx, l, work.Spec.Imports)
}

// objectsOf returns none where the namespace is missing, or a local object has one of the names:
// EndpointSlices for a local Service would send its clients to other clusters.
func (s *Site) objectsOf(ctx context.Context, l *ledger, imported v1alpha1.ImportedService) (_ []client.Object, local *v1alpha1.ObjectReport, pending bool, _ error) {
	var namespace corev1.Namespace
	if err := s.API.Get(ctx, client.ObjectKey{Name: imported.Namespace}, &namespace); err != nil || namespace.DeletionTimestamp != nil {
		return nil, nil, false, client.IgnoreNotFound(err)
	}
	service, serviceImport := derivedService(imported), importOf(imported)
	var live corev1.Service
	for name, into := range map[v1alpha1.ObjectName]client.Object{
		{Kind: "Service", Namespace: service.Namespace, Name: service.Name}:                                        &live,
		{Group: mcs.GroupName, Kind: mcs.ServiceImportKindName, Namespace: service.Namespace, Name: imported.Name}: &mcs.ServiceImport{},
	} {
		err := s.API.Get(ctx, client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, into)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, nil, false, err
		}
		if l.owners[name] != fleet.ServicesWork || into.GetAnnotations()[consts.WorkAnnotation] != fleet.ServicesWork {
			return nil, &v1alpha1.ObjectReport{ObjectName: name, Message: "it is this cluster's own, so " + imported.Name + " is not imported"}, false, nil
		}
	}
	switch {
	case live.UID == "":
		pending = true
	case (live.Spec.ClusterIP == corev1.ClusterIPNone) != imported.Headless:
		// A Service cannot change between the two, so it is pruned, and made anew.
		return nil, nil, true, nil
	case !imported.Headless:
		serviceImport.Spec.IPs = []string{live.Spec.ClusterIP}
	}
	return append(endpointSlices(imported), service, serviceImport), nil, pending, nil
}

func affinity(imported v1alpha1.ImportedService) corev1.ServiceAffinity {
	if imported.Sticky {
		return corev1.ServiceAffinityClientIP
	}
	return corev1.ServiceAffinityNone
}

func derivedService(imported v1alpha1.ImportedService) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: imported.Namespace, Name: derivedName(imported.Name), Labels: map[string]string{mcs.LabelServiceName: imported.Name}},
		Spec:       corev1.ServiceSpec{SessionAffinity: affinity(imported)},
	}
	if imported.Headless {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	for _, port := range imported.Ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: port.Name, Protocol: corev1.Protocol(port.Protocol), Port: port.Port, TargetPort: intstr.FromInt32(port.Port)})
	}
	return service
}

func importOf(imported v1alpha1.ImportedService) *mcs.ServiceImport {
	made := &mcs.ServiceImport{
		ObjectMeta: metav1.ObjectMeta{Namespace: imported.Namespace, Name: imported.Name},
		Spec:       mcs.ServiceImportSpec{Type: mcs.ClusterSetIP, SessionAffinity: affinity(imported), Ports: []mcs.ServicePort{}},
	}
	if imported.Headless {
		made.Spec.Type = mcs.Headless
	}
	for _, port := range imported.Ports {
		made.Spec.Ports = append(made.Spec.Ports, mcs.ServicePort{Name: port.Name, Protocol: corev1.Protocol(port.Protocol), Port: port.Port})
	}
	return made
}

func endpointSlices(imported v1alpha1.ImportedService) (objects []client.Object) {
	derived, count := derivedName(imported.Name), map[string]int{}
	for _, group := range imported.Endpoints {
		count[group.Member]++
		slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: metav1.ObjectMeta{
			Namespace: imported.Namespace, Name: fmt.Sprintf("%s.%s.%d", derived, group.Member, count[group.Member]),
			Labels: map[string]string{
				discoveryv1.LabelServiceName: derived, discoveryv1.LabelManagedBy: "fleet.kk.dev", mcs.LabelServiceName: imported.Name, mcs.LabelSourceCluster: group.Member,
			},
		}}
		for _, port := range group.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: new(corev1.Protocol(port.Protocol)), Port: &port.Port})
		}
		for _, address := range group.Addresses {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
		objects = append(objects, slice)
	}
	return objects
}

// nameClusters fills in the status of the ServiceImports that are kk's.
func (s *Site) nameClusters(ctx context.Context, l *ledger, imports []v1alpha1.ImportedService) error {
	for _, imported := range imports {
		var stored mcs.ServiceImport
		if l.owners[v1alpha1.ObjectName{Group: mcs.GroupName, Kind: mcs.ServiceImportKindName, Namespace: imported.Namespace, Name: imported.Name}] != fleet.ServicesWork {
			continue
		}
		if err := s.API.Get(ctx, client.ObjectKey{Namespace: imported.Namespace, Name: imported.Name}, &stored); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		next := stored.DeepCopy()
		next.Status.Clusters = nil
		for _, exporter := range imported.Exporters {
			next.Status.Clusters = append(next.Status.Clusters, mcs.ClusterStatus{Cluster: exporter.Member})
		}
		if !slices.Equal(next.Status.Clusters, stored.Status.Clusters) {
			if err := s.API.Status().Patch(ctx, next, client.MergeFrom(&stored)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
