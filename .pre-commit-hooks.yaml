# Serial, because one process must see all the files that a fix may span.
- id: placefix
  name: placefix check
  description: Find PyTorch device mismatches.
  entry: placefix check
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: placefix-fix
  name: placefix fix
  description: Repair PyTorch device mismatches.
  entry: placefix fix --yes
  language: python
  types_or: [python, jupyter]
  require_serial: true
