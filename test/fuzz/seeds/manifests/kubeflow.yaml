apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: w}
spec:
  pytorchReplicaSpecs:
    Worker:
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
  elasticPolicy: {minReplicas: 1}
  runPolicy:
    schedulingPolicy: {queue: q}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: w}
spec:
  runtimeRef: {name: torch}
  trainer:
    numNodes: 2
    resourcesPerNode:
      limits: {nvidia.com/gpu: 1}
  podTemplateOverrides:
  - targetJobs:
    - {name: node}
    spec:
      nodeSelector: {a: b}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: torch}
spec:
  mlPolicy:
    torch: {}
  template:
    spec:
      replicatedJobs:
      - name: node
        replicas: 1
        template:
          spec:
            parallelism: 1
            completions: 1
            template:
              metadata:
                labels: {app: w}
              spec:
                containers:
                - name: node
                  image: none
                  resources:
                    limits: {}
          metadata:
            labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
  podGroupPolicy:
    volcano: {}
