apiVersion: 1
providers:
- name: modeltap
  folder: modeltap
  type: file
  options:
    path: /etc/modeltap/dashboards
