{{- define "colme.labels" -}}
app.kubernetes.io/name: colme
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The run's settings. An experiment has the agents of its nodes, unless a file says how many. */}}
{{- define "colme.settings" -}}
{{- $settings := deepCopy .Values.settings }}
{{- if not $settings.live }}
  {{- $hosted := 0 }}
  {{- range .Values.nodes }}
    {{- $hosted = add $hosted (mul (dig "replicas" 1 .) (dig "agents" 1 .)) }}
  {{- end }}
  {{- if and $settings.agents (ne (int64 $settings.agents) (int64 $hosted)) }}
    {{- fail (printf "settings.agents is %d, but the nodes host %d; change their replicas or agents" (int64 $settings.agents) $hosted) }}
  {{- end }}
  {{- $_ := set $settings "agents" $hosted }}
{{- end }}
{{- toPrettyJson (dict "settings" $settings) }}
{{- end }}

{{/* The run's folder. A live run keeps to one, and each experiment has its own. */}}
{{- define "colme.run" -}}
{{- if .Values.settings.live }}live{{ else }}
  {{- $parts := list .Values.image .Values.settings .Values.files .Values.dataClaim }}
  {{- range .Values.nodes }}{{ $parts = append $parts (omit . "resources") }}{{ end }}
  {{- toJson $parts | sha256sum | trunc 8 }}
{{- end }}
{{- end }}

{{/* The plugins that are among the files, as a dictionary. */}}
{{- define "colme.plugins" -}}
{{- $plugins := dict }}
{{- range $name, $text := .Values.files }}
  {{- if hasSuffix ".py" $name }}{{ $_ := set $plugins $name $text }}{{ end }}
{{- end }}
{{- toJson $plugins }}
{{- end }}

{{- define "colme.secretName" -}}
{{ .Values.credentials.secret | default (printf "%s-credentials" .Release.Name) }}
{{- end }}

{{/* The data of the chart's Secret: what the cluster has, or else new ones, made only once. */}}
{{- define "colme.credentials" -}}
{{- if not (hasKey . "madeCredentials") }}
  {{- $data := dict }}
  {{- if not .Values.credentials.secret }}
    {{- $data = (lookup "v1" "Secret" .Release.Namespace (include "colme.secretName" .)).data }}
    {{- if not $data }}
      {{- $names := concat (list "colme" "localhost") .Values.credentials.hosts }}
      {{- range $service := list (printf "%s-coordinator" .Release.Name) (printf "*.%s-nodes" .Release.Name) }}
        {{- $domain := printf "%s.%s" $service $.Release.Namespace }}
        {{- $names = concat $names (list $service $domain (print $domain ".svc") (print $domain ".svc.cluster.local")) }}
      {{- end }}
      {{- $days := int .Values.credentials.days }}
      {{- $authority := genCA "colme authority" $days }}
      {{- $member := genSignedCert "colme" (list "127.0.0.1" "::1") $names $days $authority }}
      {{- $data = dict "token" (randAlphaNum 43 | b64enc) "ca.pem" (b64enc $authority.Cert) "cert.pem" (b64enc $member.Cert) "key.pem" (b64enc $member.Key) }}
    {{- end }}
  {{- end }}
  {{- $_ := set . "madeCredentials" $data }}
{{- end }}
{{- toJson .madeCredentials }}
{{- end }}

{{/* A flag as an argument. Kubernetes expands $(NAME) there, and reads $$ as $. */}}
{{- define "colme.flag" -}}
{{- if kindIs "bool" .value }}--{{ if not .value }}no-{{ end }}{{ .name }}
{{- else if kindIs "string" .value }}--{{ .name }}={{ replace "$" "$$" .value }}
{{- else }}--{{ .name }}={{ toJson .value }}
{{- end }}
{{- end }}

{{/* A value that may be missing, single or a list, as a list. */}}
{{- define "colme.list" -}}
{{- if kindIs "slice" . }}{{ toJson . }}{{ else }}{{ without (list .) "" | toJson }}{{ end }}
{{- end }}
