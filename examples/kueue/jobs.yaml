# A Job on half a card.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  # An eviction is not the job's failure.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      schedulerName: cardroom
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 8000}}}
---
# Two workers with a card each. Kueue admits them together, and the two labels make Cardroom place them together.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: speech
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels:
        pod-group.scheduling.sigs.k8s.io/name: train
        pod-group.scheduling.sigs.k8s.io/min-available: "2"
    spec:
      schedulerName: cardroom
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 16000}}}
