placement: {nodePolicy: spread, holdTime: 1h30m}
preemption:
  hardBudgets: true
  victimGroups:
    - &ray {name: ray, labels: [ray.io/cluster], spareRoles: ["worker"]}
    - {<<: *ray, name: 'other'}
hami:
  memoryFactor: 10 # A comment.
kubernetes: {dra: true, cardDrivers: [gpu, accel.example.com, "corp.*"]}
