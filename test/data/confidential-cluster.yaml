# A name in every place that can have one, each with "acme" or an address in it, and "hunter2" wherever a
# snapshot must hold nothing. The rules leave each pending pod one node, or none.
apiVersion: v1
kind: Secret
metadata: {name: hunter2, namespace: acme-lab}
stringData: {password: hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hunter2, namespace: acme-lab}
data: {password: hunter2}
---
apiVersion: v1
kind: Namespace
metadata: {name: acme-lab, labels: {acme.example/unit: acme-research}, annotations: {contact: hunter2}}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-172-31-94-187.acme.internal
  labels:
    acme.example/generation: "7"
    acme.example/account: "483920571"
    acme.example/rack: acme-r1
    node-role.kubernetes.io/acme-gpu: ""
    feature.node.kubernetes.io/custom-acme: "true"
    nvidia.com/gpu.product: NVIDIA-L40S
    topology.kubernetes.io/zone: acme-east
  annotations:
    acme.example/bmc: hunter2
    hunter2.example/key: ""
    hami.io/mutex.lock: 2026-03-02T08:00:00Z,acme-lab,acme-trainer-0
    hami.io/device-cordon: GPU-acme2
    hami.io/node-nvidia-register: >-
      [{"id":"GPU-acme0","count":10,"devmem":16000,"devcore":100,"type":"NVIDIA L40S","health":true},
      {"id":"GPU-acme1","index":1,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA L40S","health":true},
      {"id":"GPU-acme2","index":2,"count":10,"devmem":16000,"devcore":100,"type":"NVIDIA L40S","health":true}]
    hami.io/node-nvidia-score: '[{"uuid":"GPU-acme0","score":{"GPU-acme1":40}}]'
spec:
  providerID: hunter2
  taints: [{key: acme.example/dedicated, value: acme-lab, effect: NoSchedule}]
status:
  addresses: [{type: InternalIP, address: hunter2}]
  allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 30, acme.example/dongle: 1}
  conditions: [{type: hunter2, status: "True"}, {type: Ready, status: "True", message: hunter2}]
  images: [{names: [hunter2]}]
  nodeInfo: {kubeletVersion: v1.34.3-acme.1, machineID: hunter2}
---
apiVersion: v1
kind: Node
metadata:
  name: acme-old
  labels: {acme.example/generation: "12", topology.kubernetes.io/zone: acme-west}
  annotations:
    hami.io/node-nvidia-register: "GPU-acme8,10,16000,100,NVIDIA-Tesla T4,0,true:GPU-acme9,10,16000,100,NVIDIA-Tesla T4,0,true:"
status: {allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 20}}
---
apiVersion: v1
kind: Node
metadata:
  name: acme-resting
  annotations:
    cardroom.io/rest: '{"version":1,"until":"2026-03-02T10:00:00Z","failures":1,"cause":"pod acme-trainer-9 failed"}'
status: {allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 1}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: acme-urgent}
description: hunter2
value: "1000"
---
apiVersion: v1
kind: Pod
metadata:
  name: acme-trainer-0
  namespace: acme-lab
  uid: acme-uid-0
  labels: {app: acme-trainer, training.kubeflow.org/job-name: acme-llm, training.kubeflow.org/replica-index: 0}
  annotations:
    hami.io/vgpu-devices-allocated: "GPU-acme0,NVIDIA,16000,0:;"
    kubectl.kubernetes.io/last-applied-configuration: '{"password":"hunter2"}'
  managedFields: [{manager: hunter2}]
  ownerReferences: [{apiVersion: acme.example/v1, kind: AcmeJob, name: acme-llm, uid: acme-uid-job}]
spec:
  nodeName: ip-172-31-94-187.acme.internal
  schedulerName: acme-scheduler
  serviceAccountName: hunter2
  imagePullSecrets: [{name: hunter2}]
  tolerations: [{key: acme.example/dedicated, value: acme-lab}]
  initContainers: [{name: acme-fetch, image: hunter2, env: [{name: TOKEN, value: hunter2}]}]
  containers:
    - name: acme-main
      image: hunter2
      command: [hunter2]
      args: [--password=hunter2]
      env:
        - {name: hunter2, valueFrom: {secretKeyRef: {name: hunter2, key: hunter2}}}
        - {name: PET_NNODES, value: "1:hunter2"}
      envFrom: [{secretRef: {name: hunter2}}]
      livenessProbe: {exec: {command: [hunter2]}}
      resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 16000}}
  volumes: [{name: hunter2, secret: {secretName: hunter2}}]
status:
  phase: Running
  message: hunter2
  podIP: hunter2
  startTime: 2026-03-02T08:00:00Z
  initContainerStatuses: [{name: acme-fetch, state: {terminated: {exitCode: 0, message: hunter2}}}]
  conditions:
    - {type: Ready, status: "True", message: hunter2}
    - type: cardroom.io/Allocation
      status: "True"
      message: >-
        {"version":1,"uid":"acme-uid-0","node":"ip-172-31-94-187.acme.internal","dialect":"hami",
        "cards":[{"id":"GPU-acme0","index":0,"container":1,"kind":0,"memory":16777216000,"cores":0}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: acme-trainer-1
  namespace: acme-lab
  labels: {app: acme-trainer, training.kubeflow.org/job-name: acme-llm, training.kubeflow.org/replica-index: 1}
  annotations: {hami.io/vgpu-devices-allocated: "GPU-acme1,NVIDIA,16000,0:;"}
spec:
  nodeName: ip-172-31-94-187.acme.internal
  containers:
    - env: [{name: PET_NNODES, value: "1:2"}]
      resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 16000}}
---
apiVersion: v1
kind: Pod
metadata: {name: acme-rejected, namespace: acme-lab}
spec:
  nodeName: ip-172-31-94-187.acme.internal
  containers:
    - env: [{name: PET_NNODES, value: "1:2"}]
      resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 16000}}
status: {phase: Failed, reason: UnexpectedAdmissionError, message: hunter2}
---
apiVersion: v1
kind: Pod
metadata:
  name: acme-urgent
  namespace: acme-lab
  annotations: {nvidia.com/nouse-gpuuuid: "GPU-acme8, GPU-acme9", nvidia.com/use-gputype: L40S}
spec:
  priorityClassName: acme-urgent
  tolerations: [{key: acme.example/dedicated, value: acme-lab}]
  containers:
    - name: acme-main
      ports: [{hostPort: 8080, hostIP: 172.31.94.187}]
      resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 16000, acme.example/dongle: 1}}
  volumes: [{name: acme-scratch, ephemeral: {volumeClaimTemplate: {metadata: {name: hunter2}}}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: acme.example/generation, operator: Lt, values: ["10"]}]}]
status:
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "hunter2: affinity rules"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: acme-notebook
  namespace: acme-lab
  annotations: {scheduling.k8s.io/group-name: acme-group, volcano.sh/task-spec: acme-role}
spec:
  containers: [{resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 4000}}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [acme-old]}]}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: acme.example/rack
          namespaceSelector: {matchLabels: {acme.example/unit: acme-research}}
          labelSelector: {matchLabels: {app: acme-trainer}}
---
apiVersion: v1
kind: Pod
metadata: {name: acme-gated, namespace: acme-lab}
spec:
  schedulingGates: [{name: acme.example/review}]
  resourceClaims: [{name: acme-claim, resourceClaimName: acme-nic}]
  containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: acme-urgent-acme-scratch
  namespace: acme-lab
  ownerReferences: [{controller: true, uid: acme-lab/acme-urgent}]
spec: {volumeName: acme-pv, storageClassName: acme-fast}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: acme-pv, labels: {topology.kubernetes.io/zone: acme-east__acme-north}}
spec:
  claimRef: {namespace: acme-lab, name: acme-urgent-acme-scratch}
  csi: {driver: csi.acme.example, volumeHandle: "vol:acme/1", volumeAttributes: {password: hunter2}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: acme-fast}
provisioner: csi.acme.example
parameters: {password: hunter2}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: ip-172-31-94-187.acme.internal}
spec: {drivers: [{name: csi.acme.example, nodeID: hunter2, allocatable: {count: 1}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: acme-group, namespace: acme-lab}
spec: {minMember: 1, queue: acme-queue, minTaskMember: {acme-role: 1}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: acme-queue}
spec: {capability: {acme.example/dongle: 4}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: acme-spine}
spec: {tier: 1, tierName: acme-tier, members: [{type: Node, selector: {regexMatch: {pattern: "^ip-172-.*acme"}}}]}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: acme-quota
  namespace: acme-lab
  annotations:
    quota.scheduling.koordinator.sh/namespaces: '["acme-lab"]'
    quota.scheduling.koordinator.sh/runtime: '{"acme.example/dongle":"2"}'
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: acme-limit, namespace: acme-lab}
spec:
  hard: {requests.acme.example/dongle: 2, acme-fast.storageclass.storage.k8s.io/requests.storage: 1Ti}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: acme-budget, namespace: acme-lab}
spec: {selector: {matchLabels: {app: acme-trainer}}}
status: {disruptionsAllowed: 1, disruptedPods: {acme-trainer-7: 2026-03-02T08:00:00Z}}
---
apiVersion: cardroom.io/v1alpha1
kind: PreemptionPolicy
metadata: {name: acme-policy}
spec:
  preemptors: {namespaces: [acme-lab]}
  protectedPods: [{selector: {matchLabels: {acme.example/tier: acme-gold}}}]
status: {conditions: [{message: hunter2}]}
