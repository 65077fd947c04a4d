# A Kubernetes cluster for kk. Paths in this file are relative to its folder.
#
#   kk preflight -f FILE                     check the hosts
#   kk bundle create -f FILE -o bundle.tar   only for a site with no internet; then give --bundle to apply
#   kk apply -f FILE                         create the cluster, and later add or remove hosts
#   kk kubeconfig {{.Name}}
apiVersion: kk.dev/v1alpha1
kind: KKCluster
metadata:
  name: {{text .Name}}
spec:
  version: {{.Spec.Version}}

  # These are written out so that a later kk, with other defaults, keeps them. Only kubeRouter can change once the
  # cluster exists. The tags of etcd, CoreDNS and pause follow the version above.
  components:
{{- with .Spec.Components}}
    containerd: {{text .Containerd}}
    runc: {{text .Runc}}
    cniPlugins: {{text .CNIPlugins}}
    kubeRouter: {{text .KubeRouter}}
    haproxy: {{text .HAProxy}}
{{- end}}

  # What is left out comes from ~/.ssh/config and the agent. A user who is not root needs sudo.
  ssh:
    user: {{text .Spec.SSH.User}}
    # port: 22
    # privateKeyFile: id_ed25519
    # proxyJump: bastion.example.com
    # becomePasswordRef: {name: sudo, key: password}

  # 1, 3 or 5 control planes, and any number of workers. With no worker, the control planes run the workloads.
  # A host's address is the one on which it talks to the others.
  hosts:
{{- range .Spec.Hosts}}
    - name: {{text .Name}}
      address: {{.Address}}
      role: {{.Role}}
{{- end}}
      # accessAddress: node.example.com
      # labels: {disk: ssd}
      # taints: ["dedicated=batch:PreferNoSchedule"]

  # architectures: [amd64, arm64]

  ## These cannot change once the cluster exists. The ranges must not be in use on your own network.
  # network:
  #   podCIDR: 10.244.0.0/16
  #   serviceCIDR: 10.96.0.0/12
  #   nameservers: [192.0.2.53]
  # certificateNames: [kubernetes.example.com]
  # kubelet:
  #   maxPods: 200

  ## Each node reaches the API through an haproxy of its own, unless you name a load balancer. This cannot change either.
  # endpoint:
  #   loadBalancer: api.example.com:6443

  ## Images to put on every host.
  # images:
  #   - docker.io/library/nginx:1.29

  # registries:
  #   - name: docker.io
  #     mirrors: ["https://mirror.example.com:5000"]

  # addons:
  #   - name: storage
  #     manifests: [addons/storage.yaml]
  #   - name: metrics-server
  #     namespace: kube-system
  #     chart: {source: charts/metrics-server.tgz}
