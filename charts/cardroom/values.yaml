# docs/install.md explains the choices. values.schema.json refuses unknown keys and wrong values.

# The scheduler that asks Cardroom:
#   kube-scheduler    a stock one, which the chart runs with the shim beside it
#   volcano           yours; the chart runs the shim, and writes the scheduler's config into a ConfigMap
#   koord-scheduler   the same
host: kube-scheduler

# The spec.schedulerName of GPU pods. Empty is cardroom, volcano or koord-scheduler, by the host.
schedulerName: ""

# No image is published. Build one from the Dockerfile, and name it here.
image:
  repository: cardroom
  tag: ""  # Empty is the chart's appVersion. May end in @sha256:...
  pullPolicy: IfNotPresent
  pullSecrets: []

# The server's config file, with its defaults: docs/configuration.md.
config:
  placement:
    nodePolicy: tight
    cardPolicy: tight
    holdTime: 120s
    declineGrace: 2s
    holdForStarvedAfter: 0
    maxKeptTime: 12h
    maxKeptPercent: 25
  preemption:
    mode: Automatic
    maxEvictionsPerMinute: 0
    restartCost: 15m
    maxWorkAtRisk: 24h
    fewestVictimsFirst: false
    hardBudgets: false
    minVictimRuntime: 0
    maxWait: 10m
    backoff: 30s
    maxBackoff: 10m
    # victimGroups: a list here replaces the built-in rules.
  teams:
    quotas: None  # ElasticQuota turns guarantees on, and lets the server watch both kinds: docs/teams.md.
  search:
    podSteps: 150000
    gangStepsPerMember: 2000
    solverSteps: 1500000
  kubernetes:
    wholeGpuResource: nvidia.com/gpu
    countedResources:
      - nvidia.com/gpu.shared
      - nvidia.com/mig-*
      - amd.com/gpu
      - gpu.intel.com/i915
      - gpu.intel.com/xe
      - habana.ai/gaudi
      - metax-tech.com/gpu
      - enflame.com/gcu
    staleAfter: 30s
    lockWait: 10s
    kubeletLag: 25s
    restTime: 20s
    leaseTime: 15s
    # dra: set dra.enabled instead.
    cardDrivers: [gpu, vgpu, tpu, npu, gaudi, neuron, ascend]
    # volcanoSchedulers: [volcano], or with that host [schedulerName].
    # koordSchedulers: [koord-scheduler], or with that host [schedulerName].
    capacitySchedulers: []
    kaiSchedulers: [kai-scheduler, runai-scheduler]
    kaiReservationNamespaces: [kai-resource-reservation, runai-reservation]
  admission:
    # schedulerName: the one above. With "" the webhook routes no pod.
    runtimeClassName: ""
    overwriteDefaultScheduler: true
  hami:
    countResource: nvidia.com/gpu
    memoryResource: nvidia.com/gpumem
    memoryPercentageResource: nvidia.com/gpumem-percentage
    coresResource: nvidia.com/gpucores
    priorityResource: nvidia.com/priority
    defaultCards: 1
    defaultMemoryMib: 0
    defaultCores: 0
    memoryFactor: 1
    nodeLockTimeout: 5m
    corePolicy: default
    overwriteEnv: false
    deviceConfig: kube-system/hami-scheduler-device
  volcano:
    memoryFactor: 1
  log:
    level: info

# Counted devices and HAMi's other vendors, in the lists of the scheduler and the webhook.
devices:
  # Further exact names that a `*` in config.kubernetes.countedResources stands for. The chart knows the MIG profiles
  # of files/counted-devices.yaml.
  extraNames: []
  # The resources that stay with another scheduler. A final `*` stands for any text, so ["*"] is all of them. Unset
  # is none, except that the chart then refuses to install beside a running scheduler of HAMi.
  # exclude: ["huawei.com/*", "amd.com/*"]
  # A copy of the device-config.yaml in config.hami.deviceConfig, for `helm template` and Argo CD, which cannot read it.
  hamiConfig: ""

# Dynamic Resource Allocation: docs/dra.md.
dra:
  # Cardroom allocates resource claims, and preempts for them. It needs Kubernetes 1.34, and a host other than Volcano.
  # Every pod of the host's scheduler then passes through Cardroom.
  enabled: false
  # Further extended resources that a DeviceClass stands for, so that the webhook routes their pods too.
  extendedResources: []
  # Their claims stay with other schedulers: the webhook routes no pod for a claim, and the guard does not apply.
  exemptNamespaces: []
  # A ValidatingAdmissionPolicy that lets only Cardroom allocate the devices of nodes.
  guard:
    enabled: true
    # Drivers whose devices another scheduler may allocate, such as dra.net.
    exemptDrivers: []

server:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 256Mi}

# With the host kube-scheduler.
kubeScheduler:
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""  # Empty is the cluster's version.
  # Schedulers that share a Lease never run at once. Empty is RELEASE-scheduler in the release's namespace.
  lease:
    name: ""
    namespace: ""
  # Further fields of its KubeSchedulerConfiguration, such as clientConnection.
  config: {}
  # Its feature gates. Without dra.enabled the chart turns DRAExtendedResource off: docs/kube-scheduler.md.
  featureGates: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}

shim:
  replicas: 2  # With the host kube-scheduler there is one beside each scheduler instead.
  # A Secret of yours in the release's namespace, whose key `password` is the shim's password: 16 or more
  # letters and digits. Empty has the chart make one, which `helm template` does anew each time.
  existingSecret: ""
  # The pods of your Volcano or koord-scheduler, which alone may reach the shim. Empty is as they are shipped.
  scheduler:
    namespace: ""
    podLabels: {}
  resources:
    requests: {cpu: 100m, memory: 64Mi}

# It is called only for new pods that ask for a GPU, unless config.hami.overwriteEnv is set.
webhook:
  enabled: true
  replicas: 2
  # With Ignore, a GPU pod that is created during an outage goes to the default scheduler, which counts no cards.
  failurePolicy: Fail
  timeoutSeconds: 10
  # The control plane of a private GKE cluster reaches only this port and 443.
  port: 10250
  ignoredNamespaces: []
  # Further matchExpressions that a pod's namespace, and the pod, must meet.
  namespaceExpressions: []
  podExpressions: []
  resources:
    requests: {cpu: 50m, memory: 32Mi}

# A ValidatingAdmissionPolicy that lets only schedulers and device plugins write a pod's allocation.
recordPolicy:
  enabled: true
  # Further users who may, such as system:serviceaccount:NAMESPACE:NAME.
  writers: []

# Who issues the certificates of the server, the shim and the webhook: chart or cert-manager.
certificates:
  source: chart

networkPolicy:
  enabled: true  # The shim's own policy is always there.
  # NetworkPolicy peers that may reach the gRPC port, besides the release's pods. They need a certificate too.
  clients: []
  # Those that may reach the metrics port. Empty is all.
  scrapers: []

podDisruptionBudget:
  enabled: true

# The first two need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# For all of the release's pods.
pods:
  # High, so that they are nobody's victims. A system class comes with the ResourceQuota that GKE asks for.
  priorityClassName: system-cluster-critical
  bindAddress: 0.0.0.0  # "[::]" for IPv6.
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
