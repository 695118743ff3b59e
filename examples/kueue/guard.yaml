# A container that asks for a card without nvidia.com/gpumem would get all of it, and Kueue would charge nothing.
# This refuses such Jobs and pods in the teams' namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cardroom-kueue-memory}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  variables:
    - {name: pod, expression: "has(object.spec.template) ? object.spec.template.spec : object.spec"}
    - name: limits
      expression: >-
        (variables.pod.containers + variables.pod.?initContainers.orValue([])).map(c, c.?resources.?limits.orValue({}))
  validations:
    - message: a container that asks for nvidia.com/gpu must also ask for nvidia.com/gpumem, which Kueue charges
      expression: >-
        variables.limits.all(l, !('nvidia.com/gpu' in l) ||
          'nvidia.com/gpumem' in l && quantity(l['nvidia.com/gpumem']).isGreaterThan(quantity('0')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cardroom-kueue-memory}
spec:
  policyName: cardroom-kueue-memory
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [vision, speech]}
