"""Run a study of docs/results.md. `python src/study.py --help` lists them."""

from capsnet.cli.study import main

if __name__ == "__main__":
    main()
