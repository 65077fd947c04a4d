package v1alpha1

// Reference names an object in the same namespace.
type Reference struct {
	// Name is the object's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// SecretKey names one value of a Secret in the same namespace.
type SecretKey struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Key is the entry of the Secret's data.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// Connection says how to log in to hosts. Secrets are read each time a run starts or resumes.
type Connection struct {
	// Type is ssh, the default, or local for the machine that executes the run.
	// +kubebuilder:validation:Enum=ssh;local
	Type string `json:"type,omitempty"`
	// Port is the SSH port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// User is the account to log in to.
	User string `json:"user,omitempty"`
	// PasswordRef holds the login password.
	PasswordRef *SecretKey `json:"passwordRef,omitempty"`
	// PrivateKeyRef holds a private key that has no passphrase.
	PrivateKeyRef *SecretKey `json:"privateKeyRef,omitempty"`
	// BecomePasswordRef holds the password for sudo or su.
	BecomePasswordRef *SecretKey `json:"becomePasswordRef,omitempty"`
}
