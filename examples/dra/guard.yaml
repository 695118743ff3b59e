# Lets only the account of rbac.yaml allocate the devices of nodes. docs/security.md says what it lets through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cardroom-claims}
spec:
  policyName: cardroom-claims
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cardroom-claims}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
  matchConditions:
    - name: not-by-cardroom
      expression: request.userInfo.username != 'system:serviceaccount:kube-system:cardroom'
    - name: allocates
      expression: object.?status.?allocation.hasValue() && !oldObject.?status.?allocation.hasValue()
  variables:
    - name: results
      expression: object.status.allocation.?devices.?results.orValue([])
    # The list is for the drivers whose devices another scheduler may allocate.
    - name: taken
      expression: >-
        variables.results.filter(r, !r.?adminAccess.orValue(false) &&
        !(r.driver in []))
    - name: local
      expression: >-
        object.status.allocation.?nodeSelector.?nodeSelectorTerms.orValue([]).exists(t,
        t.?matchFields.orValue([]).exists(f, f.key == 'metadata.name' && f.operator == 'In'))
    - name: conditional
      expression: variables.results.exists(r, size(r.?bindingConditions.orValue([])) > 0)
  validations:
    - expression: size(variables.taken) == 0 || !variables.local || variables.conditional
      reason: Forbidden
      # Name your scheduler here.
      messageExpression: >-
        'only Cardroom allocates the devices of ' + variables.taken[0].driver +
        '; create the pod again with schedulerName: cardroom, or have an administrator ' +
        'exempt its namespace or the driver'
