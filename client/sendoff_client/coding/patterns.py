"""Which commands ask, under `--only`. It guards against mistakes: a script file or an interpreter can run anything."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, pairwise

from sendoff_client.coding.shell import UNKNOWN, Unreadable, Words, simple_commands

MAX_WORK = 500_000  # characters compared with each pattern; past it, the script counts as unreadable

SUGGESTED = (
    *("git push*", "git reset --hard*", "git clean*", "gh pr merge*", "gh release create*", "gh repo delete*"),
    *("terraform apply*", "terraform destroy*", "tofu apply*", "tofu destroy*", "pulumi up*", "pulumi destroy*"),
    *("kubectl apply*", "kubectl delete*", "helm install*", "helm upgrade*", "helm uninstall*"),
    *("docker push*", "docker image push*", "npm publish*", "pnpm publish*"),
    *("cargo publish*", "uv publish*", "twine upload*"),
    *("rm -[rR]*", "rm -[a-z][rR]*", "rm -[a-z][a-z][rR]*", "rm --recursive*"),
    *("sudo *", "ssh *", "scp *", "psql *", "mysql *"),
)

# Each runs the command that follows its options, and so many arguments of its own.
_WRAPPERS = {
    **dict.fromkeys(["sudo", "doas", "env", "command", "builtin", "exec", "nohup", "time", "nice", "ionice"], 0),
    **dict.fromkeys(["stdbuf", "setsid", "xargs", "watch", "caffeinate", "strace", "busybox", "unbuffer"], 0),
    **dict.fromkeys(["parallel", "retry", "chronic", "sshpass", "screen", "systemd-run", "xvfb-run", "dotenv"], 0),
    **dict.fromkeys(["npx", "bunx", "uvx", "uv run", "uv tool run", "poetry run", "pipenv run", "pipx run"], 0),
    **dict.fromkeys(["pdm run", "hatch run", "pixi run", "conda run", "mamba run", "micromamba run"], 0),
    **dict.fromkeys(["npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bundle exec", "asdf exec"], 0),
    **dict.fromkeys(["op run", "doppler run", "dotenvx run", "infisical run", "cross-env", "source", "."], 0),
    **dict.fromkeys(["git submodule foreach", "git bisect run"], 0),
    **dict.fromkeys(["{", "!", "coproc", "if", "then", "else", "while", "until", "do"], 0),  # as read after `time`
    **dict.fromkeys(["timeout", "gtimeout", "chroot", "flock", "taskset", "chrt", "ssh", "aws-vault exec"], 1),
    **dict.fromkeys(["direnv exec", "mise exec", "mise x", "nix develop", "nix shell", "kubectl exec"], 1),
    **dict.fromkeys(["docker exec", "docker run", "podman exec", "podman run"], 1),
    **dict.fromkeys(["docker compose exec", "docker compose run", "docker-compose exec", "docker-compose run"], 1),
}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
# Each may be given a script in one argument.
_TAKE_SCRIPTS = (
    *("su", "runuser", "flock", "script", "env", "watch", "ssh", "trap", "alias", "parallel", "tmux", "nix-shell"),
    *("git submodule foreach", "git rebase"),
)
_ASSIGNMENT = re.compile(r"\w+=")
_WILDCARD = re.compile(r"[*?]|\[.*\]")


def glob_of(pattern: str) -> Words:
    """A pattern's words. It may be written like a rule of Claude Code's: `Bash(git push:*)`. Raises `ValueError`."""
    text = re.sub(r"^(?:Bash|Shell)\((.*)\)$", r"\1", pattern.strip())
    words = tuple(re.sub(r":\*$", "*", re.sub("['\"]", "", text)).split())
    if not words:
        raise ValueError("must name a command, such as 'git push*'")
    if _ASSIGNMENT.match(words[0]) or {"|", "||", "&&", ";", ">", ">>"} & set(words):
        raise ValueError(f"{pattern!r} would never match: name one command, without assignments, pipes or redirections")
    return _without_path(words)


def asks(script: str, patterns: Sequence[str]) -> bool:
    """Whether any command in it matches, or may match once the shell has filled it in."""
    globs = [glob_of(pattern) for pattern in patterns]
    work = 0
    try:
        for words in _commands(script):
            for command, glob in chain.from_iterable(_comparisons(words, glob) for glob in globs):
                if _matches(command, glob):
                    return True
                work += len(command) + 100
                if work > MAX_WORK * len(globs):
                    return True
    except Unreadable:
        return True
    return False


def _comparisons(words: Words, glob: Words) -> Iterator[tuple[str, str]]:
    """The whole command and glob, and then what is left of both after each word that they share.

    So options do not hide a subcommand (`git -C app push`), and an option counts wherever it stands.
    """
    yield " ".join(words), " ".join(glob)
    if len(glob) == 1 or not fnmatchcase(words[0], glob[0]):
        return
    if glob[1].startswith("-"):
        starts = [index for index in range(1, len(words)) if words[index].startswith("-")]
    else:
        starts = list(_subcommands(words))
    for start in starts:
        yield from _comparisons(words[start:], glob[1:])


def _matches(command: str, glob: str) -> bool:
    if fnmatchcase(command, glob) or fnmatchcase(f"{command} ", glob):  # `git push *` is also `git push`
        return True
    known, is_unknown, _ = command.partition(UNKNOWN)
    fixed_start = re.split(r"[*?\[]", glob)[0]
    if not is_unknown or not fixed_start or not known.startswith(fixed_start[: len(known)]):
        return False
    # `git $action` may be `git push`, and `git push $flags` may have `--force`.
    return any(fnmatchcase(known, glob[:end]) for end in range(len(glob)))


def _commands(script: str) -> Iterator[Words]:
    waiting = [iter(simple_commands(script))]
    while waiting:
        words = next(waiting[-1], None)
        if words is None:
            waiting.pop()
            continue
        words = _without_path(words)
        if UNKNOWN in words[0] or _WILDCARD.search(words[0][:1000]):
            raise Unreadable
        yield words
        waiting.append(_run_by(words))


def _without_path(words: Words) -> Words:
    """Also without `.exe`, or the version in `npx npm@11`."""
    program = words[0].rpartition("/")[2] or words[0]
    return (re.sub(r"(?<=\w)(\.exe|@[\w.]+)$", "", program), *words[1:])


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
    if re.fullmatch(r"python[\d.]*", program):
        yield from (words[start:] for start in _starts(words, 1, 0) if words[start - 1] == "-m")
    if any(_ends_of(name, words) for name in _TAKE_SCRIPTS):
        yield from _in_arguments(words)
    if program == "xargs":  # it adds arguments
        words = (*words, UNKNOWN)
    for name, own_arguments in _WRAPPERS.items():
        for end in _ends_of(name, words):
            yield from _wrapped(words, end, own_arguments)


def _ends_of(name: str, words: Words) -> set[int]:
    """Where a name such as "uv run" ends, if the command starts with it."""
    program, *subcommands = name.split()
    ends = {1} if words[0] == program else set()
    for subcommand in subcommands:
        ends = {start + 1 for end in ends for start in _starts(words, end, 0) if words[start] == subcommand}
    return ends


def _wrapped(words: Words, first: int, own_arguments: int) -> Iterator[Words]:
    for number, start in enumerate(_starts(words, first, own_arguments)):
        names_files = number > own_arguments and _WILDCARD.search(words[start][:1000])  # `uv run -q pytest test_*.py`
        if not names_files:
            yield words[start:]


def _subcommands(words: Words) -> Iterator[int]:
    """The value in `git -C "$DIR" status` is none."""
    for start in _starts(words, 1, 0):
        if not (words[start].startswith(UNKNOWN) and _may_take_value(words[start - 1])):
            yield start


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
