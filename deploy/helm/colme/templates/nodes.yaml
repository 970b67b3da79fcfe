{{- $live := .Values.settings.live }}
{{- $run := include "colme.run" . }}
{{- $plugins := include "colme.plugins" . | fromJson }}
{{- $fileFlags := list "mqtt-password-file" "mqtt-ca" "mqtt-cert" "mqtt-key" "influx-token-file" }}
{{- if $plugins }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-plugins
  labels: {{- include "colme.labels" . | nindent 4 }}
data: {{ toJson $plugins }}
{{- end }}

{{- $taken := list "coordinator" }}
{{- range $node := .Values.nodes }}
  {{- if has .name $taken }}
    {{- fail (printf "the name %s is taken; give each entry of nodes its own" .name) }}
  {{- end }}
  {{- $taken = append $taken .name }}
  {{- if and (or .gateway .input) (not $live) }}
    {{- fail (printf "node %s is a gateway or has an input, which needs a live run; set settings.live to true" .name) }}
  {{- end }}
  {{- if and .gateway .agents }}
    {{- fail (printf "node %s is a gateway, whose agents appear with their samples; drop its agents" .name) }}
  {{- end }}
  {{- if and .input (gt (int .replicas) 1) }}
    {{- fail (printf "the replicas of node %s would all read one input; give each part of the topics an entry of its own" .name) }}
  {{- end }}

  {{- $args := list "node" }}
  {{- $flags := omit . "name" "replicas" "secret" "resources" }}
  {{- if $live }}
    {{- /* As in a fleet file. With no output, a node would fill its log with estimates. */}}
    {{- $_ := set $flags "gateway" (dig "gateway" (not .agents) .) }}
    {{- $_ := set $flags "output" (.output | default "/dev/null") }}
  {{- end }}
  {{- range $flag, $given := $flags }}
    {{- range $value := include "colme.list" $given | fromJsonArray }}
      {{- if has $flag $fileFlags }}
        {{- if not $node.secret }}
          {{- fail (printf "%s of node %s names a key of a Secret; name that Secret as its secret" $flag $node.name) }}
        {{- end }}
        {{- $value = printf "/run/colme-node/%s" $value }}
      {{- end }}
      {{- $args = append $args (include "colme.flag" (dict "name" $flag "value" $value)) }}
    {{- end }}
  {{- end }}
  {{- range get $.Values.settings "plugin" | include "colme.list" | fromJsonArray }}
    {{- $plugin := ternary (printf "/etc/colme/%s" .) . (hasKey $plugins .) }}
    {{- $args = append $args (include "colme.flag" (dict "name" "plugin" "value" $plugin)) }}
  {{- end }}

  {{- $name := printf "%s-%s" $.Release.Name .name }}
  {{- $env := dict
    "COLME_NAME" (ternary (print .name "-$(POD_INDEX)") .name (hasKey . "replicas"))
    "COLME_STATE" "/var/lib/colme/state"
    "COLME_COORDINATOR" (printf "https://%s-coordinator.%s.svc:7400" $.Release.Name $.Release.Namespace)
  }}
  {{- if $live }}
    {{- /* By name, peers find a replaced Pod while the coordinator is away. An experiment's nodes
    give their addresses, since a name that is slow to resolve would cost it rounds. */}}
    {{- $_ := set $env "COLME_ADVERTISE" (printf "$(POD).%s-nodes.%s.svc" $.Release.Name $.Release.Namespace) }}
  {{- else }}
    {{- /* Replaced one by one, the last experiment's nodes could join the next. */}}
    {{- $name = printf "%s-%s" $name $run }}
  {{- end }}

  {{- $volumes := list }}
  {{- if $plugins }}
    {{- $volumes = append $volumes (dict "name" "plugins" "path" "/etc/colme" "source" (dict "configMap" (dict "name" (printf "%s-plugins" $.Release.Name)))) }}
  {{- end }}
  {{- with .secret }}
    {{- $volumes = append $volumes (dict "name" "secret" "path" "/run/colme-node" "source" (dict "secret" (dict "secretName" . "defaultMode" 0440))) }}
  {{- end }}
---
{{ include "colme.statefulSet" (dict
  "root" $ "name" $name "component" "nodes" "replicas" (dig "replicas" 1 .)
  "args" $args "env" $env "volumes" $volumes "resources" .resources "digest" (toJson $plugins)
) }}
{{- end }}
