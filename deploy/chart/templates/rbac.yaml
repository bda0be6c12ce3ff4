{{- $name := .Release.Name }}
{{- if not .Values.rules.operator }}
{{- fail "rules.operator is empty: give the values that your operator prints with --helm-values" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
rules: {{ concat .Values.rules.operator .Values.extraRules | toYaml | nindent 2 }}
---
{{ include "rearm.binding" (dict "kind" "ClusterRole" "name" $name "release" .Release) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-election
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{{ include "rearm.binding" (dict "kind" "Role" "name" (print $name "-election") "release" .Release) }}
{{- if .Values.rules.secrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-secrets
rules: {{ toYaml .Values.rules.secrets | nindent 2 }}
{{- if .Values.bindSecretsRole }}
---
{{ include "rearm.binding" (dict "kind" "ClusterRole" "name" (print $name "-secrets") "release" .Release) }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-history
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: {{ toYaml .Values.rules.view | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules: {{ toYaml .Values.rules.edit | nindent 2 }}
