---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
    clusterctl.cluster.x-k8s.io: ""
  name: kkmachines.kk.dev
spec:
  group: kk.dev
  names:
    categories:
    - kk
    kind: KKMachine
    listKind: KKMachineList
    plural: kkmachines
    shortNames:
    - kkm
    singular: kkmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.kk\.dev/cluster
      name: Cluster
      type: string
    - jsonPath: .spec.host.address
      name: Address
      type: string
    - jsonPath: .spec.host.role
      name: Role
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.host.version
      name: Version
      type: string
    - jsonPath: .status.certificatesExpire
      name: Certificates-Expire
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.host.os
      name: OS
      priority: 1
      type: string
    - jsonPath: .status.host.arch
      name: Arch
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'KKMachine is one host of a cluster: what is wanted of it, and
          what was last seen. Its KKCluster writes it, or Cluster API.'
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec names the host, and what is asked of it.
            properties:
              claim:
                description: Claim is written by kk, with host, before that is changed.
                properties:
                  failureDomain:
                    description: FailureDomain is the host's, as it was when it was
                      claimed.
                    maxLength: 63
                    type: string
                  id:
                    description: ID differs for each claim. The host records it, and
                      then refuses any other.
                    maxLength: 63
                    minLength: 1
                    type: string
                  inventory:
                    description: Inventory names the one that lists the host.
                    maxLength: 253
                    type: string
                required:
                - id
                - inventory
                type: object
              clusterName:
                description: ClusterName names the KKCluster, if that is standalone.
                  Without it, the machine is Cluster API's.
                minLength: 1
                type: string
              host:
                description: Host is the cluster's or the Inventory's entry, with
                  its defaults. It outlives the entry, so that the host can be reset.
                properties:
                  accessAddress:
                    description: AccessAddress is the DNS name or IP address at which
                      kk reaches the host, if that differs.
                    type: string
                  address:
                    description: Address is the IP address on which the host talks
                      to the others.
                    minLength: 1
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are set on the Node.
                    type: object
                  name:
                    description: Name becomes the Node's, in lower case and with dashes
                      for underscores. The host's own name is left alone.
                    minLength: 1
                    type: string
                  role:
                    description: Role is control-plane or worker.
                    enum:
                    - control-plane
                    - worker
                    type: string
                  ssh:
                    description: SSH overrides the cluster's, field by field.
                    properties:
                      becomePasswordRef:
                        description: BecomePasswordRef holds the password for sudo.
                        properties:
                          key:
                            description: Key is the entry of the Secret's data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: Name is the Secret's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      passwordRef:
                        description: PasswordRef holds the login password.
                        properties:
                          key:
                            description: Key is the entry of the Secret's data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: Name is the Secret's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      port:
                        description: Port is the SSH port.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      privateKeyFile:
                        description: PrivateKeyFile is a path on the machine that
                          runs kk.
                        type: string
                      privateKeyRef:
                        description: PrivateKeyRef holds a private key that has no
                          passphrase.
                        properties:
                          key:
                            description: Key is the entry of the Secret's data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: Name is the Secret's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      proxyJump:
                        description: ProxyJump names bastions, as ssh -J does.
                        type: string
                      user:
                        description: User is the account to log in to. One that is
                          not root needs sudo.
                        type: string
                    type: object
                  taints:
                    description: Taints are set on the Node, each as key=value:Effect
                      or key:Effect.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - address
                - name
                - role
                type: object
              hostKeys:
                description: HostKeys are the only SSH keys that the host may show.
                  They are pinned when it is first seen.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              hostSelector:
                description: HostSelector picks, by their labels, the Inventory's
                  hosts that Cluster API's machine may claim. The default is all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              providerID:
                description: ProviderID is the Node's. kk writes it once the cloud-config
                  has run.
                maxLength: 512
                minLength: 1
                type: string
              work:
                description: Work is the step that the cluster asks for now.
                properties:
                  action:
                    description: Action is the kind of step.
                    enum:
                    - Configure
                    - Roll
                    - HandOver
                    - Stock
                    - BeforeSetup
                    - Prepare
                    - Initialize
                    - Join
                    - AfterSetup
                    - Update
                    - Label
                    - Install
                    - Uninstall
                    - Drain
                    - LeaveEtcd
                    - Reset
                    - Forget
                    type: string
                  blobs:
                    description: Blobs are the digests of all that the host is to
                      keep, for a Stock.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  clusterGeneration:
                    description: ClusterGeneration is that of the KKCluster which
                      the step was planned from. Any other fails the step.
                    format: int64
                    type: integer
                  clusterID:
                    description: ClusterID is the cluster that the host is to belong
                      to, or that a Reset erases.
                    type: string
                  id:
                    description: ID differs for each request, which is acted on once.
                    type: string
                  manager:
                    description: Manager is the name under which the host is changed.
                      The default is cli.
                    type: string
                  mend:
                    description: Mend narrows an Update to the API's backends and
                      stopped units, on a node that awaits an upgrade.
                    type: boolean
                  pool:
                    description: Pool is the one whose revision a Configure gives
                      the host.
                    type: string
                  servers:
                    description: Servers are where kk itself reaches the API, to make
                      a join's token.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  term:
                    description: Term is the manager's. The host refuses any other,
                      but for a higher one in a HandOver.
                    format: int32
                    type: integer
                  through:
                    description: Through is the HOST:PORT of an API server that answers,
                      for a join.
                    type: string
                required:
                - action
                - id
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: a machine is a standalone cluster's or Cluster API's for good
              rule: has(self.clusterName) == has(oldSelf.clusterName)
            - message: beside clusterName, give host, and no hostSelector, claim or
                providerID
              rule: '!has(self.clusterName) || has(self.host) && !(has(self.hostSelector)
                || has(self.claim) || has(self.providerID))'
            - message: without clusterName, give only hostSelector; kk claims a host
                and fills in the rest
              rule: has(self.clusterName) || !has(self.work) && has(self.host) ==
                has(self.claim) && (has(self.claim) || !has(self.providerID))
            - fieldPath: .claim
              message: it cannot change; delete the Machine to free the host
              rule: '!has(oldSelf.claim) || has(self.claim) && self.claim == oldSelf.claim'
            - fieldPath: .providerID
              message: it cannot change
              rule: '!has(oldSelf.providerID) || has(self.providerID) && self.providerID
                == oldSelf.providerID'
          status:
            description: Status is what was last seen and done.
            properties:
              addresses:
                description: Addresses are the claimed host's.
                items:
                  description: MachineAddress is one way to name a host.
                  properties:
                    address:
                      description: Address is the name or the IP address.
                      type: string
                    type:
                      description: Type is what kind of address it is.
                      enum:
                      - Hostname
                      - InternalIP
                      - ExternalIP
                      - ExternalDNS
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              certificatesExpire:
                description: CertificatesExpire is when the first of a control plane's
                  certificates ends.
                format: date-time
                type: string
              conditions:
                description: Conditions are Ready, Reconciling and Stalled; for Cluster
                  API, Ready, Reachable and Paused.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failureDomain:
                description: FailureDomain is the claimed host's.
                type: string
              host:
                description: Host is kept from the last time that the host answered.
                properties:
                  arch:
                    description: Arch is the processor, in Go's spelling.
                    type: string
                  kernel:
                    description: Kernel is the kernel's release.
                    type: string
                  os:
                    description: OS is the distribution and its release.
                    type: string
                  packageFormat:
                    description: PackageFormat is deb or rpm, if the host can install
                      either.
                    type: string
                  resolvConf:
                    description: ResolvConf is a file whose nameservers pods can reach.
                      It is empty if the host has none, or only a local stub.
                    type: string
                  version:
                    description: Version is the Kubernetes release that is installed.
                    type: string
                type: object
              initialization:
                description: Initialization is for Cluster API.
                properties:
                  provisioned:
                    description: Provisioned becomes true once, and stays so.
                    type: boolean
                type: object
              joined:
                description: Joined is true once the host has been seen as a node.
                type: boolean
              message:
                description: Message explains the phase.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status answers.
                format: int64
                type: integer
              phase:
                description: Phase sums up the conditions.
                enum:
                - New
                - Waiting
                - Provisioning
                - Ready
                - NotReady
                - Unreachable
                - Removing
                - Failed
                type: string
              work:
                description: Work answers spec.work.
                properties:
                  id:
                    description: ID is that of the request.
                    type: string
                  message:
                    description: Message says why it failed.
                    type: string
                  pipeline:
                    description: Pipeline names the run that does the work.
                    type: string
                  state:
                    description: State is Running, Done or Failed.
                    enum:
                    - Waiting
                    - Running
                    - Done
                    - Failed
                    - Skipped
                    type: string
                required:
                - id
                - state
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
