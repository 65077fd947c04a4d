package clusterspec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterConfiguration has the shape of kubeadm's, in v1beta4, which no importable module declares.
// Fields that kk owns whole are untyped, so that they are refused once, and for that reason.
type clusterConfiguration struct {
	metav1.TypeMeta `json:",inline"`

	ClusterName          any `json:"clusterName"`
	KubernetesVersion    any `json:"kubernetesVersion"`
	ControlPlaneEndpoint any `json:"controlPlaneEndpoint"`
	Networking           any `json:"networking"`
	CertificatesDir      any `json:"certificatesDir"`
	CAValidity           any `json:"caCertificateValidityPeriod"`

	Etcd struct {
		Local struct {
			image
			DataDir        any             `json:"dataDir"`
			ExtraArgs      []argument      `json:"extraArgs"`
			ExtraEnvs      []corev1.EnvVar `json:"extraEnvs"`
			ServerCertSANs []string        `json:"serverCertSANs"`
			PeerCertSANs   []string        `json:"peerCertSANs"`
		} `json:"local"`
		External any `json:"external"`
	} `json:"etcd"`
	APIServer struct {
		component
		CertSANs any `json:"certSANs"`
	} `json:"apiServer"`
	ControllerManager component `json:"controllerManager"`
	Scheduler         component `json:"scheduler"`
	DNS               struct {
		image
		Disabled bool `json:"disabled"`
	} `json:"dns"`
	Proxy struct {
		Disabled bool `json:"disabled"`
	} `json:"proxy"`
	ImageRepository     string          `json:"imageRepository"`
	FeatureGates        map[string]bool `json:"featureGates"`
	EncryptionAlgorithm string          `json:"encryptionAlgorithm"`
	Validity            metav1.Duration `json:"certificateValidityPeriod"`
}

type image struct {
	ImageRepository string `json:"imageRepository"`
	ImageTag        any    `json:"imageTag"`
}

type component struct {
	ExtraArgs    []argument      `json:"extraArgs"`
	ExtraEnvs    []corev1.EnvVar `json:"extraEnvs"`
	ExtraVolumes []struct {
		Name      string `json:"name"`
		HostPath  string `json:"hostPath"`
		MountPath string `json:"mountPath"`
		ReadOnly  bool   `json:"readOnly"`
		PathType  string `json:"pathType"`
	} `json:"extraVolumes"`
}

type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
