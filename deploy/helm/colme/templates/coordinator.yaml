{{- $name := printf "%s-coordinator" .Release.Name }}
{{- $settings := include "colme.settings" . }}
{{- range $key := list "data" "plugin" }}
  {{- range get $.Values.settings $key | include "colme.list" | fromJsonArray }}
    {{- $isFile := or (eq $key "data") (hasSuffix ".py" .) }}
    {{- if and $isFile (not (isAbs .)) (not (hasKey $.Values.files .)) }}
      {{- fail (printf "settings.%s names %s, which is not among the files; add --set-file 'files.%s=%s'" $key . (replace "." "\\." .) .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range .Values.settings.faults }}
  {{- if eq .kind "crash" }}
    {{- fail "Kubernetes would undo a crash among settings.faults; delete a Pod instead" }}
  {{- end }}
{{- end }}
{{- $files := merge (dict "settings.json" $settings) .Values.files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "colme.labels" . | nindent 4 }}
data: {{ toJson $files }}
---
{{- $env := dict "COLME_OUT" (printf "/var/lib/colme/results/%s" (include "colme.run" .)) "COLME_COORDINATOR" "https://127.0.0.1:7400" }}
{{- if .Values.settings.live }}
  {{- /* A live run keeps the settings that are left out, but here the values say all. */}}
  {{- $unset := .Files.Get "settings.txt" | trim | splitList "\n" }}
  {{- range keys .Values.settings }}{{ $unset = without $unset . }}{{ end }}
  {{- $_ := set $env "COLME_UNSET" (join " " $unset) }}
{{- end }}
{{- $volumes := list (dict "name" "files" "path" "/etc/colme" "source" (dict "configMap" (dict "name" $name))) }}
{{- with .Values.dataClaim }}
  {{- $volumes = append $volumes (dict "name" "data" "path" "/data" "source" (dict "persistentVolumeClaim" (dict "claimName" . "readOnly" true))) }}
{{- end }}
{{ include "colme.statefulSet" (dict
  "root" . "name" $name "component" "coordinator" "replicas" 1
  "args" (list "coordinator" "/etc/colme/settings.json") "env" $env "volumes" $volumes
  "resources" .Values.coordinator.resources "digest" (toJson $files)
) }}
