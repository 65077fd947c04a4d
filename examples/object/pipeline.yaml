# A run written as objects, which is what `kk run` makes of a playbook and its flags.
#
#   kk run examples/object/pipeline.yaml
#   kk get pipelines
apiVersion: kk.dev/v1alpha1
kind: Inventory
metadata:
  name: here
spec:
  hosts:
    - name: laptop
      connection: {type: local}
---
apiVersion: kk.dev/v1alpha1
kind: Pipeline
metadata:
  generateName: greet-
spec:
  inventoryRef: {name: here}
  vars: {greeting: Hello}
  inline: |
    - hosts: all
      gather_facts: false
      tasks:
        - debug:
            msg: "{{ greeting }} from {{ inventory_hostname }}"
