"""Writing text so that Hydra, the user's shell and Markdown take it as it is."""

import re
import shlex
import sys

from hydra.core.override_parser.types import Quote, QuotedString

PLAIN = re.compile(r"[\w@+:./\\-]+", re.ASCII)


def override(key: str, value: object) -> str:
    """`key="value"`, which Hydra reads as text. On Windows the shell needs those quotes itself."""
    quote = Quote.single if sys.platform == "win32" else Quote.double
    return f"{key}={QuotedString(str(value), quote).with_quotes()}"


def path_override(key: str, path: object) -> str:
    """Without quotes where it needs none."""
    is_plain = PLAIN.fullmatch(str(path)) and "\\\\" not in str(path)  # Hydra would read one
    return f"{key}={path}" if is_plain else override(key, path)


def command_line(*words: str) -> str:
    if sys.platform != "win32":
        return shlex.join(words)
    # Double quotes are the only ones that cmd and PowerShell share.
    return " ".join(w if PLAIN.fullmatch(w.replace("=", "")) else f'"{w}"' for w in words)


def one_line(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())


def as_markdown(value: object) -> str:
    """Text for a table's cell. Within a word, an underscore is already plain text."""
    return re.sub(r"[\\`*|<>\[\]&~$]|\b_|_\b", r"\\\g<0>", one_line(value))
