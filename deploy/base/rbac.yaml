apiVersion: v1
kind: ServiceAccount
metadata:
  name: neutron-operator
  namespace: neutron-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: neutron-operator
rules:
- apiGroups:
  - neutron.kube-rearm.io
  resources:
  - networks
  - ports
  - subnets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - neutron.kube-rearm.io
  resources:
  - networks/status
  - ports/status
  - subnets/status
  verbs:
  - patch
  - update
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - networks.neutron.kube-rearm.io
  - subnets.neutron.kube-rearm.io
  - ports.neutron.kube-rearm.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - kube-rearm-orphans-0
  - kube-rearm-orphans-1
  - kube-rearm-orphans-2
  - kube-rearm-orphans-3
  - kube-rearm-orphans-4
  - kube-rearm-orphans-5
  - kube-rearm-orphans-6
  - kube-rearm-orphans-7
  - kube-rearm-orphans-8
  - kube-rearm-orphans-9
  - kube-rearm-orphans-a
  - kube-rearm-orphans-b
  - kube-rearm-orphans-c
  - kube-rearm-orphans-d
  - kube-rearm-orphans-e
  - kube-rearm-orphans-f
  resources:
  - configmaps
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: neutron-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: neutron-operator
subjects:
- kind: ServiceAccount
  name: neutron-operator
  namespace: neutron-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: neutron-operator-election
  namespace: neutron-operator
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: neutron-operator-election
  namespace: neutron-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: neutron-operator-election
subjects:
- kind: ServiceAccount
  name: neutron-operator
  namespace: neutron-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: neutron-operator-secrets
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: neutron-operator-history
  namespace: neutron-operator
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - pods/portforward
  verbs:
  - get
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: neutron-operator-view
rules:
- apiGroups:
  - neutron.kube-rearm.io
  resources:
  - networks
  - ports
  - subnets
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: neutron-operator-edit
rules:
- apiGroups:
  - neutron.kube-rearm.io
  resources:
  - networks
  - ports
  - subnets
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
