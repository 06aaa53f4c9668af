# @package _global_
# A recipe is a preset's settings that depend on the data: NAME.yaml, and then NAME_on_DATA.yaml if
# there is one. The experiment's own settings win over both.
