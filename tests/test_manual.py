"""What the README and the other pages show must exist: their settings, their commands and their links."""

import re
import tomllib
from argparse import _SubParsersAction
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from django.core.management import get_commands, load_command_class
from markdown_it import MarkdownIt

from sendoff import cli, config
from sendoff.demo import launch

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("client*/*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))

# What a snippet may take for granted. Each is added if the snippet has its first key.
COMPLETIONS = {
    "[judge.channels.crm": """
        [channels.crm]\nadapter = "http"\nbase_url = "https://crm.example.com"
        [models.local]\nprovider = "openai"\nmodel = "qwen"\nbase_url = "http://127.0.0.1:8080/v1"
        [judge]\nmodel = "local"
    """,
}
COMMAND = re.compile(r"(?:^|\$\(|&& |bin/|exec (?:-it )?sendoff )sendoff ([a-z][^#&|>)\n]*)", re.MULTILINE)


@cache
def tokens(path):
    blocks = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def check_configuration(text, home, monkeypatch):
    for name in re.findall(r'env = "(\w+)"', text):
        monkeypatch.setenv(
            name, {"SLACK_BOT_TOKEN": "xoxb-", "SLACK_APP_TOKEN": "xapp-"}.get(name, "") + "a-long-enough-value"
        )
    config.parse(text + "".join(rest for key, rest in COMPLETIONS.items() if key in text), home)


@each_page
def test_its_toml_is_a_valid_configuration(path, tmp_path, monkeypatch):
    for snippet in (token.content for token in tokens(path) if token.info == "toml"):
        if "project" not in tomllib.loads(snippet):  # a plug-in's pyproject.toml
            check_configuration(snippet, tmp_path, monkeypatch)


def test_the_starter_is_valid_with_its_comments_taken_off(tmp_path, monkeypatch):
    starter = (ROOT / "sendoff" / "starter.toml").read_text("utf-8")
    check_configuration(re.sub(r"(?m)^# (?=\[|\w+ = )", "", starter), tmp_path, monkeypatch)


def test_the_compose_deployments_configuration_is_valid(tmp_path, monkeypatch):
    check_configuration((ROOT / "deploy" / "sendoff.toml").read_text("utf-8"), tmp_path, monkeypatch)


def unknown_words(line):
    """The commands, actions and options of a command line that `sendoff` does not have."""
    name, *words = re.sub(r"""'[^']*'|"[^"]*"|[][]""", "", line).split()
    if name != "demo" and name not in get_commands():
        return [name]
    command = launch if name == "demo" else load_command_class(get_commands()[name], name)
    parser, unknown = command.create_parser() if name == "demo" else command.create_parser("sendoff", name), []
    for word in words:
        actions = next((each.choices for each in parser._actions if isinstance(each, _SubParsersAction)), {})
        if word in actions:
            parser = actions[word]
        elif word not in parser._option_string_actions and (actions or word.startswith("--")):
            unknown.append(word)
    return unknown


@each_page
def test_its_commands_and_options_exist(path):
    code = [token.content for token in tokens(path) if token.info == "sh" or token.type == "code_inline"]
    lines = [line for text in code for line in COMMAND.findall(text)]
    assert not {line: unknown for line in lines if (unknown := unknown_words(line))}


def test_the_table_of_commands_is_true_and_complete():
    table = (ROOT / "docs" / "configuration.md").read_text("utf-8").partition("## Commands")[2]
    lines = [line for cell in re.findall(r"(?m)^\| (`[^|]*)", table) for line in re.findall("`(.*?)`", cell)]
    assert {line.split()[0] for line in lines} == cli.COMMANDS.keys()
    assert not [word for line in lines for word in unknown_words(line)]


def test_a_command_that_does_not_exist_would_be_noticed():
    lines = "sevre", "agent remove", "agent add --token END", "workflow start a --input '{\"--b\": 1}'"
    assert list(map(unknown_words, lines)) == [["sevre"], ["remove"], ["--token"], []]


def anchors(path):
    """As GitHub derives them from the headings."""
    found = tokens(path)
    headings = (found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_links_lead_somewhere(path):
    def leads_somewhere(link):
        target = path.parent / unquote(link.path) if link.path else path
        return link.scheme or (target.exists() and (not link.fragment or link.fragment in anchors(target)))

    links = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(path))
    assert not [link for link in links if link and not leads_somewhere(urlsplit(link))]
