# Two replicas that elect a leader by Lease, each with a store that lasts as long as its pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: neutron-operator
resources: [../base, budget.yaml]
configMapGenerator:
  - name: neutron-operator-settings
    behavior: merge
    literals:
      # Name a bucket, such as s3://history/prod. Without one, history goes with each pod.
      - REARM_ARCHIVE=off
patches:
  - target: {kind: StatefulSet}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Deployment}
      - {op: replace, path: /spec/replicas, value: 2}
      - {op: remove, path: /spec/serviceName}
      - {op: remove, path: /spec/volumeClaimTemplates}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: store, emptyDir: {sizeLimit: 2Gi}}}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/name: neutron-operator}}
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/name: neutron-operator}}
