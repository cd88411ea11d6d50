"""What the binary's help says about its commands, flags and variables."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache

SHELL_OPERATORS = frozenset("();<>|&")


@dataclass(frozen=True)
class Help:
    commands: list[str]
    # The text of each flag by its long name, and by its short one.
    flags: dict[str, str]
    variables: set[str]


@cache
def help_of(*path: str) -> Help:
    program = [os.environ["FLOEGATE_BIN"], *path, "--help"]
    text = subprocess.check_output(program, env={"COLUMNS": "1000"}, text=True)
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    commands = [name for name in re.findall(r"^  (\S+)", listed, re.M) if name != "help"]
    flags = {}
    for entry in re.split(r"^(?= {2,6}-)", text, flags=re.M)[1:]:
        for name in re.findall(r"-[\w-]+", re.split(r" <|  |\n", entry.strip())[0]):
            flags[name] = " ".join(re.split(r"\n\n(?=\S)", entry)[0].split())
    return Help(commands, flags, set(re.findall(r"FLOEGATE_\w+", text)))


def every_help(*path: str) -> list[Help]:
    own = help_of(*path)
    return [own, *(each for name in own.commands for each in every_help(*path, name))]


def calls(script: str) -> list[list[str]]:
    """The arguments of each `floegate` command in shell text."""
    found: list[list[str]] = []
    for line in script.replace("\\\n", " ").splitlines():
        for call in re.finditer(r"(?:^|[;(|&]|\bdo| --) *(?:\w+=\S+ +)*floegate +(?=(.*))", line):
            lexer = shlex.shlex(call[1], posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = list(lexer)
            ends = [index for index, word in enumerate(words) if set(word) <= SHELL_OPERATORS]
            found.append(words[: ends[0]] if ends else words)
    return found


def mistakes(arguments: list[str]) -> list[str]:
    """The commands and flags among them that do not exist. Values may be left out."""
    path: list[str] = []
    for word in arguments:
        if word.startswith("-") or not help_of(*path).commands:
            break
        if word not in help_of(*path).commands:
            return [word]
        path.append(word)
    flags = (word.partition("=")[0] for word in arguments if re.match(r"--?[a-zA-Z]", word))
    return [flag for flag in flags if flag not in help_of(*path).flags]
