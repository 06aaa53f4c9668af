data:
  shift: 3
  erase: 8
