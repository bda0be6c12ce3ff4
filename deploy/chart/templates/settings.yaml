apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rearm.settingsName" . }}
  namespace: {{ .Release.Namespace | quote }}
data: {{ include "rearm.settings" . }}
