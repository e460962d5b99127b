# Two replicas over a Postgres of yours. docs/deployment.md lists the secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: playgate
    newName: playgate # Where you pushed the image.
    newTag: 0.2.1
