{{- $it := list $ "test" }}
apiVersion: v1
kind: Pod
metadata: {{- include "hubbub.metadata" $it | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "hubbub.pod" $it | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "hubbub.image" (list $ "vad") | nindent 6 }}
      {{- include "hubbub.confined" $ | nindent 6 }}
      command:
        - python
        - -c
        - |
          import re, sys, urllib.request
          def get(address, path):
              print(address, path, flush=True)
              return urllib.request.urlopen(f"http://{address}/{path}", timeout=10).read().decode()
          for address in sys.argv[1:]:
              get(address, "readyz"), get(address, "livez")
              away = re.findall(r'hubbub_dependency_up{dependency="(.*)"} 0', get(address, "metrics"))
              if away:
                  sys.exit(f"{address} cannot reach {', '.join(away)}")
      args:
        {{- range splitList " " (include "hubbub.services" $) }}
        - {{ include "hubbub.name" (list $ .) }}:9400
        {{- end }}
      resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 128Mi}}
