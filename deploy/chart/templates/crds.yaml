{{- /* As templates, since Helm never upgrades a crds/ folder. Deleting a CRD deletes its objects, so an uninstall keeps them. */}}
{{- range .Values.crds }}
---
{{ merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) . | toYaml }}
{{- end }}
