data:
  flip: true
