{{- $name := .Release.Name }}
{{- $isSingle := le (int .Values.replicas) 1 }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $isSingle }}
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if $isSingle }}
  serviceName: {{ $name | quote }}
  {{- end }}
  selector:
    matchLabels: {{ include "rearm.selector" . }}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" $name) .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name | quote }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not $isSingle }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ include "rearm.selector" $ }}}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ required "image must name your operator's image, with its tag" .Values.image | quote }}
          {{- with .Values.args }}
          args: {{ toJson . }}
          {{- end }}
          envFrom:
            - configMapRef: {name: {{ include "rearm.settingsName" . }}}
            - secretRef: {name: {{ $name }}-archive, optional: true}
            - secretRef: {name: {{ $name }}-credentials, optional: true}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8471}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/rearm}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: {{ .Values.store.size | quote }}}}
        {{- if not $isSingle }}
        - {name: store, emptyDir: {sizeLimit: {{ .Values.store.size | quote }}}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if $isSingle }}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.store.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.store.size | quote }}}
  {{- end }}
