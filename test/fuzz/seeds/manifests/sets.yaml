apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: w
  annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}
spec:
  replicatedJobs:
  - name: a
    replicas: 2
    template:
      spec:
        parallelism: 2
        completions: 2
        template:
          metadata:
            labels: {app: w}
          spec:
            containers:
            - name: node
              image: none
              resources:
                limits: {nvidia.com/gpu: '1'}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: w}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata:
        labels: {app: w}
      spec:
        containers:
        - name: node
          image: none
          resources:
            limits: {nvidia.com/gpu: '1'}
    subGroupPolicy: {subGroupSize: 1}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: w}
spec:
  tasks:
  - name: a
    replicas: 2
    template:
      metadata:
        labels: {app: w}
      spec:
        containers:
        - name: node
          image: none
          resources:
            limits: {nvidia.com/gpu: '1'}
    partitionPolicy: {totalPartitions: 2, partitionSize: 1}
