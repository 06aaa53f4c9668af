defaults:
  - deep_on_table
