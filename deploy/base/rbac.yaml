apiVersion: v1
kind: ServiceAccount
metadata:
  name: neutron-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: neutron-operator
rules:
  # Patch is for the finalizer and the identity.
  - apiGroups: [neutron.kube-rearm.io]
    resources: [networks, subnets, ports]
    verbs: [get, list, watch, patch]
  - apiGroups: [neutron.kube-rearm.io]
    resources: [networks/status, subnets/status, ports/status]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # For the check at start.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [networks.neutron.kube-rearm.io, subnets.neutron.kube-rearm.io, ports.neutron.kube-rearm.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: neutron-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: neutron-operator}
subjects:
  - {kind: ServiceAccount, name: neutron-operator}
---
# Not bound here. Bind it in each namespace whose resources have a credentialsRef.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: neutron-operator-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  # With patch, this keeps a Secret for the cleanup that needs it. A RoleBinding grants only its own namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
# Not bound here. Whoever has it can read the history of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: neutron-operator-history
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: neutron-operator-election
rules:
  # Of any name, since each shard has a Lease of its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: neutron-operator-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: neutron-operator-election}
subjects:
  - {kind: ServiceAccount, name: neutron-operator}
