# Training jobs of the two research teams wait five minutes, and then evict only with an operator's approval.
# docs/policies.md describes every field.
apiVersion: cardroom.io/v1alpha1
kind: PreemptionPolicy
metadata:
  name: research
spec:
  preemptors:
    namespaces: [vision, speech]
    selector:
      matchLabels:
        workload: training
  mode: OnApproval
  minWait: 5m
  maxVictims: 16
  minVictimRuntime: 10m
  allowCrossNamespace: true
  protectedPods:
    - namespaces: [serving]
    - selector:
        matchExpressions:
          - {key: tier, operator: In, values: [production, canary]}
  doNotPreemptNamespaces: [platform]
  maxExitTime: 15m
