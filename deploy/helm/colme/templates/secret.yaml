{{- if not .Values.credentials.secret -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "colme.secretName" . }}
  labels: {{- include "colme.labels" . | nindent 4 }}
  annotations:
    # It outlasts the release as the volumes do, since invitations stored there depend on the token.
    helm.sh/resource-policy: keep
data: {{ include "colme.credentials" . }}
{{- end }}
