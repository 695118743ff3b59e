apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: preemptionpolicies.cardroom.io
spec:
  group: cardroom.io
  scope: Cluster
  names:
    kind: PreemptionPolicy
    listKind: PreemptionPolicyList
    plural: preemptionpolicies
    singular: preemptionpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Min-Wait, type: string, jsonPath: .spec.minWait}
        - {name: Max-Victims, type: integer, jsonPath: .spec.maxVictims}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Problem, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Valid")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Limits the evictions that Cardroom makes for some pods and gangs. Where policies overlap, the
            strictest value of each field holds.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                preemptors:
                  description: The pending pods that it applies to; all by default. One member selects its gang.
                  type: object
                  properties: &selection
                    namespaces:
                      description: Absent or empty, every namespace.
                      type: array
                      maxItems: 1000
                      items: &namespace
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                    selector:
                      description: A selector over the pods' labels. Absent or empty, every pod.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: &value
                            type: string
                            maxLength: 63
                            pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        matchExpressions:
                          type: array
                          maxItems: 100
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string, minLength: 1, maxLength: 317}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: {type: array, maxItems: 1000, items: *value}
                            x-kubernetes-validations:
                              - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                                message: In and NotIn need values; Exists and DoesNotExist take none
                mode:
                  description: Whether to evict at once, only once a plan is approved, or not at all.
                  type: string
                  enum: [Automatic, OnApproval, Never]
                  default: Automatic
                minWait:
                  description: How long a pod, or a complete gang, must have waited before it may evict, such as 5m.
                  type: string
                  maxLength: 32
                  pattern: &duration '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$'
                maxVictims:
                  description: The most pods that one plan may evict.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 2147483647
                minVictimRuntime:
                  description: How long a pod must have run before it may be evicted.
                  type: string
                  maxLength: 32
                  pattern: *duration
                allowCrossNamespace:
                  description: Whether victims may come from other namespaces than the preemptor's.
                  type: boolean
                  default: true
                protectedPods:
                  description: Pods that the selected preemptors never evict.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    properties: *selection
                doNotPreemptNamespaces:
                  description: The namespaces in which a pod's own "do not preempt" mark counts. Absent, all; empty, none.
                  type: array
                  maxItems: 1000
                  items: *namespace
                maxExitTime:
                  description: A pod that may take longer than this to exit is neither evicted nor waited for.
                  type: string
                  maxLength: 32
                  pattern: *duration
            status:
              type: object
              properties:
                conditions:
                  description: Valid is False while the policy is broken. Then what it selects evicts nobody.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
