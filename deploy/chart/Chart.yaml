apiVersion: v2
name: kube-rearm-operator
description: Runs any operator that is built on kube-rearm.
type: application
version: 0.1.0
