# Metrics only. History listens on loopback, and is reached by port-forward.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rearm.selector" . }}
spec:
  clusterIP: None
  # A replica that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector: {{ include "rearm.selector" . }}
  ports:
    - {name: metrics, port: 8471, targetPort: metrics}
