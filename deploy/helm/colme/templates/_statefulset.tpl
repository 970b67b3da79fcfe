{{/*
What the coordinator and the nodes have in common. It takes a dictionary of:
  root        the chart's context
  name        the StatefulSet's name
  component   coordinator or nodes, which is also the end of its Service's name
  replicas, args, env, resources
  volumes     further ones, each a dictionary of name, path and source
  digest      of what the process reads only when it starts, so that a change restarts it
*/}}
{{- define "colme.statefulSet" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $live := $values.settings.live }}
{{- if gt (len .name) 52 }}
  {{- fail (printf "the name %s has over 52 characters, so its Pods could not be made; shorten the release's name or the node's" .name) }}
{{- end }}
{{- $labels := include "colme.labels" $root | fromYaml }}
{{- $labels = merge (dict "app.kubernetes.io/component" .component "colme/set" .name) $labels }}
{{- $credentials := dict "secret" (dict "secretName" (include "colme.secretName" $root) "defaultMode" 0440) }}
{{- $volumes := prepend .volumes (dict "name" "credentials" "path" "/run/colme" "source" $credentials) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  serviceName: {{ $root.Release.Name }}-{{ .component }}
  replicas: {{ int .replicas }}
  # This also lets an upgrade replace a Pod that a bad setting keeps from getting ready.
  podManagementPolicy: Parallel
  {{- if and (not $live) (eq .component "nodes") }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      annotations:
        colme/digest: {{ print .digest (include "colme.credentials" $root) | sha256sum | quote }}
    spec:
      {{- with $values.pod }}{{ toYaml . | nindent 6 }}{{ end }}
      automountServiceAccountToken: false
      # A Service named colme would otherwise set variables that begin with COLME_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: colme
          image: {{ $values.image | quote }}
          imagePullPolicy: {{ $values.imagePullPolicy }}
          {{- if $live }}
          command: [colme]
          {{- else }}
          command: [sh, -c, {{ $root.Files.Get "once.sh" | replace "$" "$$" | toJson }}, once]
          {{- end }}
          args: {{- toYaml .args | nindent 12 }}
          workingDir: /var/lib/colme
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: COLME_LISTEN, value: "0.0.0.0:7400"}
            - {name: COLME_TOKEN_FILE, value: /run/colme/token}
            - {name: COLME_TLS_CA, value: /run/colme/ca.pem}
            - {name: COLME_TLS_CERT, value: /run/colme/cert.pem}
            - {name: COLME_TLS_KEY, value: /run/colme/key.pem}
            - {name: COLME_TLS_NAME, value: colme}
            - {name: COLME_LOG_FORMAT, value: {{ $values.logFormat }}}
            - {name: COLME_LOG_LEVEL, value: {{ $values.logLevel }}}
            {{- if not $live }}
            - {name: OVER, value: {{ include "colme.run" $root | printf "/var/lib/colme/%s.over" }}}
            {{- end }}
            {{- range $name, $value := .env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: https, containerPort: 7400}
          {{- if $live }}
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: *health
            timeoutSeconds: 5
          livenessProbe:
            httpGet: *health
            timeoutSeconds: 10
            failureThreshold: 12
          {{- else }}
          # No liveness probe: nothing listens while a large table is read or a report is drawn.
          readinessProbe:
            exec:
              command: [sh, -c, 'test -e "$OVER" || python -m colme.deploy.container_health']
            timeoutSeconds: 10
          {{- end }}
          resources: {{- .resources | default $values.resources | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/colme}
            - {name: tmp, mountPath: /tmp}
            {{- range $volumes }}
            - {name: {{ .name }}, mountPath: {{ .path }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $volumes }}
        - {{ merge (dict "name" .name) .source | toJson }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $values.storage.size }}}
{{- end }}
