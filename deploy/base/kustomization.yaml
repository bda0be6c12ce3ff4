apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: neutron-operator
resources: [namespace.yaml, rbac.yaml, statefulset.yaml, service.yaml]
configMapGenerator:
  - name: neutron-operator-settings
    literals:
      - NEUTRON_URL=http://neutron-server.openstack.svc:9696
      - OS_AUTH_URL=http://keystone-api.openstack.svc:5000/v3
      - REARM_STORE=/var/lib/rearm/store
      - REARM_LEASE=neutron-operator
      - REARM_METRICS_LISTEN=:8471
# Build it from deploy/Dockerfile, and name your own registry here.
images:
  - name: neutron-operator
    newTag: 0.1.0
