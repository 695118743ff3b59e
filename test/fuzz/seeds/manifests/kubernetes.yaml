apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 9
preemptionPolicy: PreemptLowerPriority
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: w}
spec:
  replicas: 2
  selector:
    matchLabels: {app: w}
  template:
    metadata:
      labels: {app: w}
    spec:
      containers:
      - name: node
        image: none
        resources:
          limits: {nvidia.com/gpu: '1'}
      priorityClassName: high
  volumeClaimTemplates:
  - metadata: {name: d}
    spec:
      accessModes: [ReadWriteOnce]
---
apiVersion: batch/v1
kind: Job
metadata: {name: w}
spec:
  template:
    metadata:
      labels: {app: w}
    spec:
      containers:
      - name: node
        image: none
        resources:
          limits: {nvidia.com/gpu: '1'}
      schedulerName: volcano
  parallelism: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: b, namespace: default}
spec:
  selector:
    matchLabels: {app: w}
  minAvailable: 50%
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: w}
spec:
  hard: {pods: 4}
---
apiVersion: v1
kind: Node
metadata: {name: n}
spec: {unschedulable: true}
