# A Job that outranks the lab's pods in cluster.yaml. This shows where it would run, and who would leave for it:
#   cardroomctl plan -f examples/job.yaml --snapshot examples/cluster.yaml --now 2026-03-02T09:00:00Z
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 800
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: shop
  name: reindex
spec:
  parallelism: 2
  template:
    spec:
      priorityClassName: urgent
      restartPolicy: Never
      nodeSelector: {pool: a100}
      containers:
      - name: main
        image: nvidia/cuda:12.4.1-base-ubuntu22.04
        command: [nvidia-smi]
        resources:
          limits: {cpu: "2", nvidia.com/gpu: "1", nvidia.com/gpumem: "8000"}
