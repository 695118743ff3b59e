apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      hami.io/node-nvidia-register: '[{"id":"GPU-n1-0","health":true,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA
        L40S","mode":"hami-core"},{"id":"GPU-n1-1","index":1,"health":true,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA
        L40S","mode":"hami-core"}]'
    creationTimestamp: "2026-12-29T21:30:56Z"
    labels:
      kubernetes.io/hostname: n1
      pool: solo
    name: n1
    resourceVersion: "212"
    uid: 70d13401-5ffa-4d4e-b797-79cd202f4f2b
  spec: {}
  status:
    allocatable:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "20"
      pods: "110"
    capacity:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "20"
      pods: "110"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      hami.io/node-nvidia-register: '[{"id":"GPU-n2-0","health":true,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA
        L40S","mode":"hami-core"}]'
    creationTimestamp: "2026-12-29T21:30:56Z"
    labels:
      kubernetes.io/hostname: n2
      pool: gang
    name: n2
    resourceVersion: "213"
    uid: 2d035e8b-4329-4756-8d46-7e2ee9890ecf
  spec: {}
  status:
    allocatable:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    capacity:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      hami.io/node-nvidia-register: '[{"id":"GPU-n3-0","health":true,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA
        L40S","mode":"hami-core"}]'
    creationTimestamp: "2026-12-29T21:30:56Z"
    labels:
      kubernetes.io/hostname: n3
      pool: gang
    name: n3
    resourceVersion: "214"
    uid: 6244d5eb-46b5-492c-ab49-76414dab8e33
  spec: {}
  status:
    allocatable:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    capacity:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-29T21:30:56Z"
    labels:
      kubernetes.io/hostname: n4
      pool: whole
    name: n4
    resourceVersion: "215"
    uid: f68ca265-fe99-4f85-93b5-9f884e98c1e0
  spec: {}
  status:
    allocatable:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "2"
      pods: "110"
    capacity:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "2"
      pods: "110"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      hami.io/node-nvidia-register: '[{"id":"GPU-n5-0","health":true,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA
        L40S","mode":"hami-core"}]'
    creationTimestamp: "2026-12-29T21:30:59Z"
    labels:
      kubernetes.io/hostname: n5
      pool: late
    name: n5
    resourceVersion: "289"
    uid: ba520549-ebe3-4e06-92dd-66b9d47c10ab
  spec: {}
  status:
    allocatable:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    capacity:
      cpu: "64"
      memory: 512Gi
      nvidia.com/gpu: "10"
      pods: "110"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n5-0,NVIDIA,9000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n5
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    labels:
      app: batch
      hami.io/vgpu-node: n5
    name: batch
    namespace: default
    resourceVersion: "292"
    uid: e4c51d4b-a50f-4f7b-a541-3edd4de7c4c9
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 9k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 9k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n5
    preemptionPolicy: PreemptLowerPriority
    priority: 5
    priorityClassName: priority-of-5
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:59Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:59Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    name: fits
    namespace: default
    resourceVersion: "298"
    uid: eee714fb-5849-458c-8ed2-2dd60b160794
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: "500"
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: "500"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: solo
    preemptionPolicy: PreemptLowerPriority
    priority: 1
    priorityClassName: priority-of-1
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    name: huge
    namespace: default
    resourceVersion: "299"
    uid: 3314bf1e-b54b-4f32-b690-8f2aa9726a08
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 64k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 64k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n1-0,NVIDIA,15000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n1
    creationTimestamp: "2026-12-29T21:30:56Z"
    generation: 1
    labels:
      app: keep
      hami.io/vgpu-node: n1
    name: keep
    namespace: default
    resourceVersion: "218"
    uid: d52f59b4-4d1a-453b-8cd8-439ad5ee20c5
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 15k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 15k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n1
    preemptionPolicy: PreemptLowerPriority
    priority: 200
    priorityClassName: priority-of-200
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    name: late
    namespace: default
    resourceVersion: "296"
    uid: e3e803a6-0e64-4c27-bf15-ee06eb98cf1a
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 8k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 8k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: late
    preemptionPolicy: PreemptLowerPriority
    priority: 50
    priorityClassName: priority-of-50
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n1-1,NVIDIA,8000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n1
    creationTimestamp: "2026-12-29T21:30:56Z"
    deletionGracePeriodSeconds: 300
    deletionTimestamp: "2026-12-29T21:35:56Z"
    generation: 2
    labels:
      app: leaving
      hami.io/vgpu-node: n1
    name: leaving
    namespace: default
    resourceVersion: "230"
    uid: 630c12b8-2d3b-4165-bd1c-2832d1b1db69
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 8k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 8k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n1
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: priority-of-10
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      gang.scheduling.koordinator.sh/min-available: "2"
      gang.scheduling.koordinator.sh/name: low
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n2-0,NVIDIA,16000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n2
    creationTimestamp: "2026-12-29T21:30:56Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-29T21:31:29Z"
    generation: 2
    labels:
      app: low-0
      hami.io/vgpu-node: n2
    name: low-0
    namespace: default
    resourceVersion: "282"
    uid: 670eb2f8-e5fc-4e60-b017-55776580c815
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 16k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 16k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n2
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: priority-of-10
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      message: 'cardroom: Preempted by pod default/train-0 (616e299d-39df-4a52-b181-503edfcda99c)
        on node n2, with the rest of default/low'
      reason: PreemptionByScheduler
      status: "True"
      type: DisruptionTarget
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      message: '{"cards":["GPU-n2-0"],"created":1798579858049,"group":"default/low","next":"86f4836b-b4d5-460b-9dfc-8eb9854f606d","plan":"1798579858049-2","preemptor":{"gang":"default/train","name":"train-0","namespace":"default","priority":100,"uid":"616e299d-39df-4a52-b181-503edfcda99c"},"priority":10,"uid":"670eb2f8-e5fc-4e60-b017-55776580c815","version":1}'
      reason: GoesWithGroup
      status: "True"
      type: cardroom.io/Victim
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      gang.scheduling.koordinator.sh/min-available: "2"
      gang.scheduling.koordinator.sh/name: low
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n3-0,NVIDIA,16000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n3
    creationTimestamp: "2026-12-29T21:30:56Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-29T21:31:29Z"
    generation: 2
    labels:
      app: low-1
      hami.io/vgpu-node: n3
    name: low-1
    namespace: default
    resourceVersion: "280"
    uid: 86f4836b-b4d5-460b-9dfc-8eb9854f606d
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 16k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 16k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n3
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: priority-of-10
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      message: 'cardroom: Preempted by pod default/train-0 (616e299d-39df-4a52-b181-503edfcda99c)
        on node n3, with the rest of default/low'
      reason: PreemptionByScheduler
      status: "True"
      type: DisruptionTarget
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      message: '{"cards":["GPU-n3-0"],"created":1798579858049,"group":"default/low","next":"670eb2f8-e5fc-4e60-b017-55776580c815","plan":"1798579858049-2","preemptor":{"gang":"default/train","name":"train-0","namespace":"default","priority":100,"uid":"616e299d-39df-4a52-b181-503edfcda99c"},"priority":10,"uid":"86f4836b-b4d5-460b-9dfc-8eb9854f606d","version":1}'
      reason: GoesWithGroup
      status: "True"
      type: cardroom.io/Victim
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:56Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-29T21:31:29Z"
    generation: 2
    name: plain
    namespace: default
    resourceVersion: "274"
    uid: 565bf9bb-778e-4f26-aa1e-154af8de65d5
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n4
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: priority-of-10
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:59Z"
      message: 'cardroom: Preempted by pod default/whole (96df99ec-9789-4d8c-8c41-3ca60cb2a46a)
        on node n4'
      reason: PreemptionByScheduler
      status: "True"
      type: DisruptionTarget
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      hami.io/bind-phase: success
      hami.io/vgpu-devices-allocated: GPU-n1-1,NVIDIA,6000,0:;
      hami.io/vgpu-devices-to-allocate: ;;
      hami.io/vgpu-node: n1
    creationTimestamp: "2026-12-29T21:30:56Z"
    generation: 1
    labels:
      app: small
      hami.io/vgpu-node: n1
    name: small
    namespace: default
    resourceVersion: "262"
    uid: fe0f4ce6-9e07-4d27-8f1e-3b6000d801e7
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 6k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 6k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n1
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: priority-of-10
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: 'cardroom: Preempted by pod default/solo (3484d701-3c70-40fd-bb4b-be6ea7b4e3d7)
        on node n1'
      reason: PreemptionByScheduler
      status: "True"
      type: DisruptionTarget
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:56Z"
      status: "True"
      type: Ready
    containerStatuses:
    - image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      state:
        running:
          startedAt: "2026-12-29T21:30:56Z"
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-29T21:30:56Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:57Z"
    generation: 1
    name: solo
    namespace: default
    resourceVersion: "237"
    uid: 3484d701-3c70-40fd-bb4b-be6ea7b4e3d7
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: log
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpucores: "40"
          nvidia.com/gpumem: 12k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpucores: "40"
          nvidia.com/gpumem: 12k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    initContainers:
    - image: none
      imagePullPolicy: Always
      name: fetch
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 2k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 2k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    nodeSelector:
      pool: solo
    preemptionPolicy: PreemptLowerPriority
    priority: 100
    priorityClassName: priority-of-100
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '0/4 nodes are available: 1 room is held on n1; waiting for preempted
        pods to exit, 3 node(s) didn''t match Pod''s node affinity/selector. preemption:
        expected at least one victim pod on node "n1"'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '{"awaited":["630c12b8-2d3b-4165-bd1c-2832d1b1db69","fe0f4ce6-9e07-4d27-8f1e-3b6000d801e7"],"cards":[{"container":0,"cores":0,"id":"GPU-n1-1","index":1,"kind":2,"memory":2097152000},{"container":2,"cores":40,"id":"GPU-n1-1","index":1,"kind":0,"memory":12582912000}],"created":1798579858009,"evicts":true,"expires":1798580276000,"gang":"","members":1,"node":"n1","plan":"1798579858009-1","uid":"3484d701-3c70-40fd-bb4b-be6ea7b4e3d7","version":1,"victims":[{"group":"","uid":"fe0f4ce6-9e07-4d27-8f1e-3b6000d801e7"}],"wholeGpus":0}'
      reason: RoomHeld
      status: "True"
      type: cardroom.io/Hold
    nominatedNodeName: n1
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      gang.scheduling.koordinator.sh/min-available: "2"
      gang.scheduling.koordinator.sh/name: train
    creationTimestamp: "2026-12-29T21:30:57Z"
    generation: 1
    name: train-0
    namespace: default
    resourceVersion: "288"
    uid: 616e299d-39df-4a52-b181-503edfcda99c
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 10k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 10k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: gang
    preemptionPolicy: PreemptLowerPriority
    priority: 100
    priorityClassName: priority-of-100
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '0/4 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        2 room is held on n3; waiting for preempted pods to exit for the whole gang.
        no new claims to deallocate, preemption: not eligible due to a terminating
        pod on the nominated node.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '{"awaited":["86f4836b-b4d5-460b-9dfc-8eb9854f606d"],"cards":[{"container":0,"cores":0,"id":"GPU-n3-0","index":0,"kind":0,"memory":10485760000}],"created":1798579858049,"evicts":true,"expires":1798580008049,"gang":"default/train","members":2,"node":"n3","plan":"1798579858049-2","uid":"616e299d-39df-4a52-b181-503edfcda99c","version":1,"victims":[{"group":"default/low","uid":"670eb2f8-e5fc-4e60-b017-55776580c815"}],"wholeGpus":0}'
      reason: RoomHeld
      status: "True"
      type: cardroom.io/Hold
    nominatedNodeName: n3
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      gang.scheduling.koordinator.sh/min-available: "2"
      gang.scheduling.koordinator.sh/name: train
    creationTimestamp: "2026-12-29T21:30:57Z"
    generation: 1
    name: train-1
    namespace: default
    resourceVersion: "285"
    uid: 921c27bd-2e30-4820-adba-31cd7416cd0b
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 9k
        requests:
          nvidia.com/gpu: "1"
          nvidia.com/gpumem: 9k
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: gang
    preemptionPolicy: PreemptLowerPriority
    priority: 100
    priorityClassName: priority-of-100
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '{"awaited":["670eb2f8-e5fc-4e60-b017-55776580c815"],"cards":[{"container":0,"cores":0,"id":"GPU-n2-0","index":0,"kind":0,"memory":9437184000}],"created":1798579858049,"evicts":true,"expires":1798580008049,"gang":"default/train","members":2,"node":"n2","plan":"1798579858049-2","uid":"921c27bd-2e30-4820-adba-31cd7416cd0b","version":1,"victims":[{"group":"default/low","uid":"86f4836b-b4d5-460b-9dfc-8eb9854f606d"}],"wholeGpus":0}'
      reason: RoomHeld
      status: "True"
      type: cardroom.io/Hold
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '0/4 nodes are available: 2 node(s) didn''t match Pod''s node affinity/selector,
        2 room is held on n2; waiting for preempted pods to exit for the whole gang.
        preemption: [expected at least one victim pod on node "n3", expected at least
        one victim pod on node "n2"]'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    nominatedNodeName: n2
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-29T21:30:58Z"
    generation: 1
    name: whole
    namespace: default
    resourceVersion: "287"
    uid: 96df99ec-9789-4d8c-8c41-3ca60cb2a46a
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeSelector:
      pool: whole
    preemptionPolicy: PreemptLowerPriority
    priority: 100
    priorityClassName: priority-of-100
    restartPolicy: Always
    schedulerName: cardroom
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '{"awaited":["565bf9bb-778e-4f26-aa1e-154af8de65d5"],"cards":[],"created":1798579858127,"evicts":true,"expires":1798580008127,"gang":"","members":1,"node":"n4","plan":"1798579858127-3","uid":"96df99ec-9789-4d8c-8c41-3ca60cb2a46a","version":1,"victims":[{"group":"","uid":"565bf9bb-778e-4f26-aa1e-154af8de65d5"}],"wholeGpus":2}'
      reason: RoomHeld
      status: "True"
      type: cardroom.io/Hold
    - lastProbeTime: null
      lastTransitionTime: "2026-12-29T21:30:58Z"
      message: '0/4 nodes are available: 1 room is held on n4; waiting for preempted
        pods to exit, 3 node(s) didn''t match Pod''s node affinity/selector. no new
        claims to deallocate, preemption: not eligible due to a terminating pod on
        the nominated node.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    nominatedNodeName: n4
    phase: Pending
    qosClass: BestEffort
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    name: batch
    namespace: default
    resourceVersion: "294"
    uid: 733b992b-2e97-45dc-a41e-27a40bf8841c
  spec:
    maxUnavailable: 1
    selector:
      matchLabels:
        app: batch
  status:
    currentHealthy: 1
    desiredHealthy: 0
    disruptionsAllowed: 1
    expectedPods: 1
    observedGeneration: 1
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-1
    resourceVersion: "297"
    uid: 76182e7b-cce5-44f2-9ca2-e003444f01c7
  preemptionPolicy: PreemptLowerPriority
  value: 1
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:56Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-10
    resourceVersion: "219"
    uid: bd104cec-55fd-4326-a98f-28fce0a559a7
  preemptionPolicy: PreemptLowerPriority
  value: 10
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:57Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-100
    resourceVersion: "231"
    uid: db30567f-e832-4a74-bd9d-9d8fedeac007
  preemptionPolicy: PreemptLowerPriority
  value: 100
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:56Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-200
    resourceVersion: "216"
    uid: eff5f388-3ac5-4ea5-9e06-f22902a2d72d
  preemptionPolicy: PreemptLowerPriority
  value: 200
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-5
    resourceVersion: "290"
    uid: 5c32e5c7-d648-425a-b884-bb61b6eb4834
  preemptionPolicy: PreemptLowerPriority
  value: 5
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:59Z"
    generation: 1
    labels:
      harness/implied: "true"
    name: priority-of-50
    resourceVersion: "295"
    uid: 3394d48e-9449-4021-b7b4-8f2789c9f9dd
  preemptionPolicy: PreemptLowerPriority
  value: 50
- apiVersion: scheduling.k8s.io/v1
  description: Used for system critical pods that must run in the cluster, but can
    be moved to another node if necessary.
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:54Z"
    generation: 1
    name: system-cluster-critical
    resourceVersion: "62"
    uid: d9310193-0159-409e-98e0-8e53a6af2cb5
  preemptionPolicy: PreemptLowerPriority
  value: 2000000000
- apiVersion: scheduling.k8s.io/v1
  description: Used for system critical pods that must not be moved from their current
    node.
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-29T21:30:54Z"
    generation: 1
    name: system-node-critical
    resourceVersion: "60"
    uid: 0bc69be5-f1d2-4826-9b62-e0b3dcb2fc78
  preemptionPolicy: PreemptLowerPriority
  value: 2000001000
kind: List
metadata:
  resourceVersion: ""
