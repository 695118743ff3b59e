# A small, full GPU cluster, cut down to the fields that matter. A real snapshot comes from
#   cardroomctl snapshot -o yaml
#
# Two nodes share their cards through HAMi, and one has a plain device plugin. Five pods are pending.
# The time is 2026-03-02T09:00:00Z.
---
apiVersion: v1
kind: Node
metadata:
  name: a100-1
  labels: {pool: a100}
  annotations:
    hami.io/node-nvidia-register: |-
      [{"id":"GPU-a0","index":0,"count":10,"devmem":40960,"devcore":100,"type":"NVIDIA A100","health":true},
       {"id":"GPU-a1","index":1,"count":10,"devmem":40960,"devcore":100,"type":"NVIDIA A100","health":true},
       {"id":"GPU-a2","index":2,"count":10,"devmem":40960,"devcore":100,"type":"NVIDIA A100","health":true}]
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110", nvidia.com/gpu: "30"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-1
  labels: {pool: l4}
  annotations:
    hami.io/node-nvidia-register: |-
      [{"id":"GPU-b0","index":0,"count":10,"devmem":23034,"devcore":100,"type":"NVIDIA L4","health":true},
       {"id":"GPU-b1","index":1,"count":10,"devmem":23034,"devcore":100,"type":"NVIDIA L4","health":true}]
status:
  allocatable: {cpu: "16", memory: 256Gi, pods: "110", nvidia.com/gpu: "20"}
---
apiVersion: v1
kind: Node
metadata:
  name: h100-1
  labels: {pool: h100}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: shop, name: ranker}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: ranker}}
status: {disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: assistant-0
  uid: shop-assistant-0
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: assistant, uid: shop-assistant, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a0,NVIDIA,28000,0:;"}
spec:
  nodeName: a100-1
  priority: 1000
  containers:
  - name: main
    resources: {limits: {cpu: "4", nvidia.com/gpu: "1", nvidia.com/gpumem: "28000"}}
status: {phase: Running, startTime: "2026-03-02T01:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: notebook-0
  uid: lab-notebook-0
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a0,NVIDIA,8000,0:;"}
spec:
  nodeName: a100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "8000"}}
status: {phase: Running, startTime: "2026-03-02T08:10:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: sweep-0
  uid: lab-sweep-0
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: lab-sweep, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a1,NVIDIA,6000,0:;"}
spec:
  nodeName: a100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "6000"}}
status: {phase: Running, startTime: "2026-03-02T08:30:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: sweep-1
  uid: lab-sweep-1
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: lab-sweep, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a1,NVIDIA,8000,0:;"}
spec:
  nodeName: a100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "8000"}}
status: {phase: Running, startTime: "2026-03-02T08:20:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: tune-0
  uid: lab-tune-0
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tune, uid: lab-tune, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a1,NVIDIA,20000,0:;"}
spec:
  nodeName: a100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "4", nvidia.com/gpu: "1", nvidia.com/gpumem: "20000"}}
status: {phase: Running, startTime: "2026-03-02T03:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: ranker-0
  uid: shop-ranker-0
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ranker, uid: shop-ranker, controller: true}]
  labels: {app: ranker}
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a2,NVIDIA,12000,0:;"}
spec:
  nodeName: a100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "12000"}}
status: {phase: Running, startTime: "2026-03-02T02:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: assistant-1
  uid: shop-assistant-1
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: assistant, uid: shop-assistant, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-a2,NVIDIA,20000,0:;"}
spec:
  nodeName: a100-1
  priority: 1000
  containers:
  - name: main
    resources: {limits: {cpu: "4", nvidia.com/gpu: "1", nvidia.com/gpumem: "20000"}}
status: {phase: Running, startTime: "2026-03-02T01:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: ocr-0
  uid: shop-ocr-0
  deletionTimestamp: "2026-03-02T09:00:20Z"
  annotations: {hami.io/vgpu-devices-allocated: "GPU-b0,NVIDIA,16000,0:;"}
spec:
  nodeName: l4-1
  priority: 100
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "16000"}}
status: {phase: Running, startTime: "2026-03-02T05:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: speech-0
  uid: shop-speech-0
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: speech, uid: shop-speech, controller: true}]
  annotations: {hami.io/vgpu-devices-allocated: "GPU-b1,NVIDIA,18000,0:;"}
spec:
  nodeName: l4-1
  priority: 100
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "18000"}}
status: {phase: Running, startTime: "2026-03-02T05:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: pretrain-0
  uid: lab-pretrain-0
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: lab-pretrain, controller: true}]
spec:
  nodeName: h100-1
  priority: 100
  containers:
  - name: main
    resources: {limits: {cpu: "16", nvidia.com/gpu: "3"}}
status: {phase: Running, startTime: "2026-03-02T00:30:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: distill-0
  uid: lab-distill-0
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: distill, uid: lab-distill, controller: true}]
spec:
  nodeName: h100-1
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}
status: {phase: Running, startTime: "2026-03-02T06:00:00Z"}
---
# No card has 20000 MiB free. One victim would do, but two small ones lose less.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: checkout-0
  uid: shop-checkout-0
  creationTimestamp: "2026-03-02T08:55:00Z"
spec:
  nodeSelector: {pool: a100}
  priority: 1000
  containers:
  - name: main
    resources: {limits: {cpu: "4", nvidia.com/gpu: "1", nvidia.com/gpumem: "20000"}}
status: {phase: Pending}
---
# A whole GPU.
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: release-0
  uid: lab-release-0
  creationTimestamp: "2026-03-02T08:56:00Z"
spec:
  nodeSelector: {pool: h100}
  priority: 500
  containers:
  - name: main
    resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}
status: {phase: Pending}
---
# It could evict, but room is on its way.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: ocr-1
  uid: shop-ocr-1
  creationTimestamp: "2026-03-02T08:57:00Z"
spec:
  nodeSelector: {pool: l4}
  priority: 200
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "16000"}}
status: {phase: Pending}
---
# It fits as things are.
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: notebook-1
  uid: lab-notebook-1
  creationTimestamp: "2026-03-02T08:58:00Z"
spec:
  nodeSelector: {pool: l4}
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "1", nvidia.com/gpu: "1", nvidia.com/gpumem: "4000"}}
status: {phase: Pending}
---
# It outranks nobody.
apiVersion: v1
kind: Pod
metadata:
  namespace: lab
  name: sweep-2
  uid: lab-sweep-2
  creationTimestamp: "2026-03-02T08:59:00Z"
spec:
  nodeSelector: {pool: a100}
  priority: 10
  containers:
  - name: main
    resources: {limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "12000"}}
status: {phase: Pending}
