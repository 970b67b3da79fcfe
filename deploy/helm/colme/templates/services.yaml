{{- range $component := list "coordinator" "nodes" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels: {{- include "colme.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  # Peers dial a node as soon as it has joined, which may be before its first probe.
  publishNotReadyAddresses: true
  selector:
    {{- include "colme.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  ports:
    - {name: https, port: 7400, targetPort: https}
{{- end }}
