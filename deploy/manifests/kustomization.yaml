resources:
  - pullproof.yaml
images:
  - name: registry.example/pullproof
    # Where you pushed the image.
    newName: registry.example/pullproof
