package clusterspec

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

// SecretRefs returns a pointer to each reference to a Secret in the spec. Several may name the same one.
func SecretRefs(spec *v1alpha1.KKClusterSpec) []*v1alpha1.SecretKey {
	ofSSH := func(s v1alpha1.SSH) []*v1alpha1.SecretKey {
		return []*v1alpha1.SecretKey{s.PrivateKeyRef, s.PasswordRef, s.BecomePasswordRef}
	}
	refs := ofSSH(spec.SSH)
	for _, h := range spec.Hosts {
		refs = append(refs, ofSSH(h.SSH)...)
	}
	for _, registry := range spec.Registries {
		refs = append(refs, registry.PasswordRef)
	}
	for _, addon := range spec.Addons {
		if addon.Chart != nil {
			refs = append(refs, addon.Chart.ValuesRef)
		}
	}
	return slices.DeleteFunc(refs, func(ref *v1alpha1.SecretKey) bool { return ref == nil })
}

// SecretKeyProblems checks a reference to a Secret's key.
func SecretKeyProblems(path string, ref v1alpha1.SecretKey) field.ErrorList {
	var r resolver
	r.secretRef(path, &ref)
	return r.problems
}

// secretRef quotes nothing, in case the secret itself was put there.
func (r *resolver) secretRef(path string, ref *v1alpha1.SecretKey) {
	if ref == nil {
		return
	}
	if validation.IsDNS1123Subdomain(ref.Name) != nil {
		r.refuse(path+".name", "give the name of a Secret in the same namespace, in lower-case letters, digits, dashes and dots")
	}
	if validation.IsConfigMapKey(ref.Key) != nil {
		r.refuse(path+".key", "give a key of the Secret's data, in letters, digits, dashes, underscores and dots")
	}
}

func (r *resolver) ssh(path string, s v1alpha1.SSH) {
	if s.Port < 0 || s.Port > maxPort {
		r.refuse(path+".port", "%d is not a port", s.Port)
	}
	if strings.ContainsFunc(s.User, unicode.IsControl) {
		r.refuse(path+".user", "%q is not an account's name", s.User)
	}
	if s.PrivateKeyFile != "" && s.PrivateKeyRef != nil {
		r.refuse(path+".privateKeyRef", "give this or privateKeyFile, not both")
	}
	if strings.Contains(s.PrivateKeyFile, "PRIVATE KEY-----") {
		r.refuse(path+".privateKeyFile", "this is a key, not a path; put it in a Secret, and name that in privateKeyRef")
	}
	r.secretRef(path+".privateKeyRef", s.PrivateKeyRef)
	r.secretRef(path+".passwordRef", s.PasswordRef)
	r.secretRef(path+".becomePasswordRef", s.BecomePasswordRef)
}

// inherit treats the two ways to give a key as one field, so that a host's own key always wins.
func inherit(own, all v1alpha1.SSH) v1alpha1.SSH {
	if own.PrivateKeyFile == "" && own.PrivateKeyRef == nil {
		own.PrivateKeyFile, own.PrivateKeyRef = all.PrivateKeyFile, all.PrivateKeyRef
	}
	own.User, own.Port, own.ProxyJump = cmp.Or(own.User, all.User), cmp.Or(own.Port, all.Port), cmp.Or(own.ProxyJump, all.ProxyJump)
	own.PasswordRef, own.BecomePasswordRef = cmp.Or(own.PasswordRef, all.PasswordRef), cmp.Or(own.BecomePasswordRef, all.BecomePasswordRef)
	return own
}
