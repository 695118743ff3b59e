# Two workers that start together or not at all, each with a whole card. The priority class must exist, as it
# does in scripts/sandbox. docs/gangs.md has the other ways to declare a gang.
apiVersion: v1
kind: Pod
metadata:
  name: worker-0
  labels:
    pod-group.scheduling.sigs.k8s.io/name: workers
    pod-group.scheduling.sigs.k8s.io/min-available: "2"
spec:
  schedulerName: cardroom
  priorityClassName: urgent
  containers:
    - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-1
  labels:
    pod-group.scheduling.sigs.k8s.io/name: workers
    pod-group.scheduling.sigs.k8s.io/min-available: "2"
spec:
  schedulerName: cardroom
  priorityClassName: urgent
  containers:
    - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}
