"""Which commands ask, under `--only`. It guards against mistakes: a script file or an interpreter can run anything."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from sendoff_client.coding.shell import UNKNOWN, Unreadable, Words, simple_commands

MAX_WORK = 2_000_000  # characters of all the commands looked at; past it, the script counts as unreadable

SUGGESTED = (
    *("git push*", "git reset --hard*", "git clean*", "gh pr merge*", "gh release create*", "gh repo delete*"),
    *("terraform apply*", "terraform destroy*", "tofu apply*", "tofu destroy*", "pulumi up*", "pulumi destroy*"),
    *("kubectl apply*", "kubectl delete*", "helm install*", "helm upgrade*", "helm uninstall*"),
    *("docker push*", "npm publish*", "cargo publish*", "uv publish*", "twine upload*"),
    *("rm -[rR]*", "rm -f[rR]*", "rm * -[rR]*", "sudo *", "ssh *", "scp *", "psql*", "mysql*"),
)

# Each runs the command that follows its options, and so many arguments of its own.
_WRAPPERS = {
    **dict.fromkeys(["sudo", "doas", "env", "command", "builtin", "exec", "nohup", "time", "nice", "ionice"], 0),
    **dict.fromkeys(["stdbuf", "setsid", "xargs", "watch", "caffeinate", "strace", "busybox", "unbuffer"], 0),
    **dict.fromkeys(["npx", "bunx", "uvx", "uv run", "poetry run", "pipenv run", "pipx run", "bundle exec"], 0),
    **dict.fromkeys(["npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "python -m", "python3 -m", "source", "."], 0),
    **dict.fromkeys(["{", "!", "coproc", "if", "then", "else", "while", "until", "do"], 0),  # as read after `time`
    **dict.fromkeys(["timeout", "gtimeout", "chroot", "flock", "taskset", "chrt", "ssh", "docker exec"], 1),
}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
_TAKE_SCRIPTS = ("su", "runuser", "flock", "script", "env", "watch", "ssh", "trap", "alias")  # each in one argument
_ASSIGNMENT = re.compile(r"\w+=")


def asks(script: str, patterns: Sequence[str]) -> bool:
    """Whether any command in it matches, or may match once the shell has filled it in."""
    globs = [_without_path(tuple(pattern.split())) for pattern in patterns]
    try:
        return any(_matches(spelling, " ".join(glob)) for spelling in _spellings(script) for glob in globs)
    except Unreadable:
        return True


def _matches(command: str, glob: str) -> bool:
    known, is_unknown, _ = command.partition(UNKNOWN)
    fixed_start = re.split(r"[*?\[]", glob)[0]
    if is_unknown and fixed_start.startswith(known):  # `git $action` may be `git push`
        return True
    return fnmatchcase(command, glob)


def _spellings(script: str) -> Iterator[str]:
    """Each command, also without the options before its subcommand: `git -C app push` is `git push`."""
    work = 0
    for words in _commands(script):
        for start in {1, *_starts(words, 1, 0)}:
            if start > 1 and words[start].startswith(UNKNOWN) and _may_take_value(words[start - 1]):
                continue
            spelling = " ".join([words[0], *words[start:]])
            work += len(spelling) + 100
            if work > MAX_WORK:
                raise Unreadable
            yield spelling


def _commands(script: str) -> Iterator[Words]:
    waiting = [iter(simple_commands(script))]
    while waiting:
        words = next(waiting[-1], None)
        if words is None:
            waiting.pop()
            continue
        words = _without_path(words)
        if UNKNOWN in words[0] or re.search(r"[*?]|\[.*\]", words[0][:1000]):
            raise Unreadable
        yield words
        waiting.append(_run_by(words))


def _without_path(words: Words) -> Words:
    return (words[0].rpartition("/")[2] or words[0], *words[1:])


def _run_by(words: Words) -> Iterator[Words]:
    """The commands that this one runs."""
    program, arguments = words[0], words[1:]
    if program == "command" and arguments[:1] in (("-v",), ("-V",)):
        return
    if program == "eval":
        yield from _parsed(" ".join(arguments))
    if program in _SHELLS:
        yield from _run_by_shell(words)
    if program == "find":
        yield from _run_by_find(words)
    if program in _TAKE_SCRIPTS:
        yield from _in_arguments(words)
    if program == "xargs":  # it adds arguments
        words = (*words, UNKNOWN)
    for length in (1, 2):
        own_arguments = _WRAPPERS.get(" ".join(words[:length]))
        if own_arguments is not None:
            yield from (words[start:] for start in _starts(words, length, own_arguments))


def _starts(words: Words, first: int, own_arguments: int) -> Iterator[int]:
    """Where a command may start after a program's options. Which of them take a value is not known, so both count."""
    for index in range(first, len(words)):
        if words[index].startswith("-") or _ASSIGNMENT.match(words[index]):
            continue
        yield index
        if not _may_take_value(words[index - 1]):
            own_arguments -= 1
        if own_arguments < 0:
            return


def _may_take_value(word: str) -> bool:
    return word.startswith("-") and word != "--" and "=" not in word


def _run_by_shell(words: Words) -> Iterator[Words]:
    if words[1:] in (("--version",), ("--help",)):
        return
    operands = [
        index
        for index in range(1, len(words))
        if not words[index].startswith(("-", "+")) and not re.fullmatch(r"[-+][a-z]*[oO]", words[index - 1])
    ]
    if not operands:
        raise Unreadable  # it reads its script from standard input
    letters = "".join(word for word in words[1 : operands[0]] if not word.startswith("--"))
    if "c" in letters:
        yield from _parsed(words[operands[0]])
    elif "s" in letters or words[operands[0]] == "/dev/stdin":
        raise Unreadable
    else:
        yield words[operands[0] :]


def _run_by_find(words: Words) -> Iterator[Words]:
    for index, word in enumerate(words[:-1]):
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            rest = words[index + 1 :]
            end = next((number for number, each in enumerate(rest) if number and each in (";", "+")), len(rest))
            yield rest[:end]


def _in_arguments(words: Words) -> Iterator[Words]:
    for previous, word in pairwise(words):
        if _ASSIGNMENT.match(word) and words[0] == "env" and previous != "-S":
            continue
        if " " in word or previous in ("-c", "trap"):
            yield from _parsed(word.removeprefix("--command="))
        if words[0] == "alias":
            yield from _parsed(word.partition("=")[2])


def _parsed(script: str) -> list[Words]:
    return simple_commands(script.replace(UNKNOWN, "${unknown}"))
