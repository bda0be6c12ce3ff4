{{/* The label that selects the operator's pods. */}}
{{- define "rearm.selector" -}}
{app.kubernetes.io/name: {{ .Release.Name | quote }}}
{{- end }}

{{/* The operator's environment as JSON, with every value a string. */}}
{{- define "rearm.settings" -}}
{{- $all := dict "REARM_STORE" "/var/lib/rearm/store" "REARM_LEASE" .Release.Name "REARM_METRICS_LISTEN" ":8471" }}
{{- range $name, $value := .Values.settings }}
{{- $_ := set $all $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* The name changes with the settings, so that a change restarts the pods. */}}
{{- define "rearm.settingsName" -}}
{{ .Release.Name }}-settings-{{ include "rearm.settings" . | sha256sum | trunc 10 }}
{{- end }}

{{/* Binds the role .name of the kind .kind to the operator of .release. */}}
{{- define "rearm.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- if eq .kind "Role" }}
  namespace: {{ .release.Namespace | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .release.Name | quote }}, namespace: {{ .release.Namespace | quote }}}
{{- end }}
