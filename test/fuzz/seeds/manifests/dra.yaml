apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: more}
spec: {driver: gpu.example.com, nodeName: "n", pool: {name: more}, devices: [{name: a}, {name: b}, {name: c}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: common}
spec: {devices: {requests: [{name: a, firstAvailable: [{name: one, deviceClassName: gpu, count: 1}]}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: own}
spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: w}
spec:
  parallelism: 2
  template:
    spec:
      resourceClaims: [{name: a, resourceClaimName: common}, {name: b, resourceClaimTemplateName: own}]
      containers: [{name: main, resources: {claims: [{name: a}, {name: b}]}}]
