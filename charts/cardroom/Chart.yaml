apiVersion: v2
name: cardroom
description: Picks GPU cards and the cheapest preemption victims for kube-scheduler, Volcano or koord-scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook's matchConditions.
kubeVersion: ">=1.28.0-0"
keywords: [gpu, scheduler, preemption, hami, volcano, koordinator]
annotations:
  artifacthub.io/license: Apache-2.0
