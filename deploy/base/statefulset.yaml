apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: neutron-operator
spec:
  # For two replicas, use deploy/ha.
  replicas: 1
  serviceName: neutron-operator
  selector:
    matchLabels: {app.kubernetes.io/name: neutron-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: neutron-operator}
    spec:
      serviceAccountName: neutron-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: neutron-operator
          envFrom:
            - configMapRef: {name: neutron-operator-settings}
            # The bucket's credentials, such as AWS_ACCESS_KEY_ID.
            - secretRef: {name: neutron-operator-archive, optional: true}
            # Any other setting that is a secret.
            - secretRef: {name: neutron-operator-credentials, optional: true}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: 8471}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/rearm}
            # `store verify` and `store export` work on a copy.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 2Gi}}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
