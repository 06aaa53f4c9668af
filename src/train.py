"""Train a capsule network. `python src/train.py --help` lists the options.

Hydra composes conf/train.yaml with the command line, and `train` in capsnet/training/train.py
does the rest. docs/code-map.md shows the way from there.
"""

from capsnet.cli.train import main

if __name__ == "__main__":
    main()
