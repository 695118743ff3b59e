--- {kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 8}}}
--- {kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu, selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1}
spec:
  driver: gpu.example.com
  nodeName: n1
  pool: {name: n1, generation: 1, resourceSliceCount: 1}
  sharedCounters: [{name: card, counters: {slices: {value: 2}}}]
  devices:
    - name: shared
      allowMultipleAllocations: true
      attributes: {numa: {int: 0}, ecc: {bool: true}, driver: {version: 1.2.3}, a.io/model: {string: big}}
      capacity:
        memory: {value: 16Gi, requestPolicy: {default: 1Gi, validRange: {min: 1Gi, max: 16Gi, step: 1Gi}}}
        cores: {value: 100, requestPolicy: {default: 10, validValues: [10, 50]}}
    - {name: whole, attributes: {numa: {int: 0}}, consumesCounters: [{counterSet: card, counters: {slices: {value: 2}}}]}
    - {name: half, taints: [{key: hot, effect: NoSchedule}], consumesCounters: [{counterSet: card, counters: {slices: {value: 1}}}]}
--- {kind: DeviceTaintRule, metadata: {name: r}, spec: {deviceSelector: {pool: n1, device: half}, taint: {key: old, effect: NoExecute}}}
---
kind: ResourceClaim
metadata: {name: held}
spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2}}]}}
status:
  allocation:
    devices:
      results:
        - {request: a, driver: gpu.example.com, pool: n1, device: shared, shareID: s, consumedCapacity: {memory: 12Gi, cores: 10}}
        - {request: a, driver: gpu.example.com, pool: n1, device: whole}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}
  reservedFor: [{resource: pods, name: low, uid: u}]
---
kind: ResourceClaimTemplate
metadata: {name: t}
spec:
  spec:
    devices:
      requests:
        - {name: a, exactly: {deviceClassName: gpu, capacity: {requests: {memory: 8Gi}}}}
        - name: b
          firstAvailable:
            - {name: all, deviceClassName: gpu, allocationMode: All, tolerations: [{operator: Exists}]}
            - {name: one, deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.example.com'].?numa.orValue(1) < 1"}}]}
      constraints: [{requests: [a, b/one], matchAttribute: gpu.example.com/numa}]
--- {kind: Pod, metadata: {name: low, uid: u}, spec: {nodeName: n1, resourceClaims: [{name: a, resourceClaimName: held}]}}
--- {kind: Pod, metadata: {name: high}, spec: {priority: 9, resourceClaims: [{name: a, resourceClaimTemplateName: t}]}}
--- {kind: Pod, metadata: {name: plain}, spec: {priority: 5, containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}
