import time
from pathlib import Path

import pytest

from adapters.preview import Body, Preview
from approvals.inspection.wording import slips_in

TEMPLATES = sorted((Path(__file__).parents[1] / "web" / "mails").glob("*.html"))


def codes(text, format="text", kind="mail"):
    return [code for code, _, _ in slips_in(Preview(kind, "Send", bodies=[Body("Body", text, format)]))]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        *(
            ("escape", text)
            for text in (r"Hello,\n\nIt left.", r"Thanks\nSupport", r"Hi,\r\nyes", r"안녕하세요.\n주문")
        ),
        *(("markdown", text) for text in ("**Total:** 12", "See [it](https://example.test)", "## Next steps\nPay")),
        ("markdown", "| a | b |\n|---|---|\n| 1 | 2 |"),
        *(("placeholder", text) for text in ("Dear [Customer Name],", "Pay {{amount}}", "Hi {{ user.name }}")),
        *(("placeholder", text) for text in ("[Your Name]", "by [insert a day]", "Hi {first_name},", "Hi *|FNAME|*")),
        *(
            ("no_attachment", text)
            for text in ("See attached.", "Please find the attached invoice", "I’ve attached it")
        ),
        *(("no_attachment", text) for text in ("Your invoice is attached.", "Attached is the form", "Anbei der Plan")),
    ],
)
def test_a_slip_is_found(code, text):
    assert codes(text) == [code]


@pytest.mark.parametrize(
    "text",
    [
        r"Open C:\new\Notes\n1.txt or \\server\n2\x, or .\node_modules.",
        r'Call printf("Done.\nBye\n"); and split on \n or "\n".',
        "```\nHello {{name}},\\n\\n**you**\n```\nUse `{{amount}}` in the template.",
        "def f(*args, **kwargs): return 2**10 + x**2, and src/**/*.py or **/tests/**",
        "# a comment\n#1 priority\n*** NOTICE ***\n- one\n* two",
        "[EXTERNAL] [Ticket #4471] [1] [sic] [x] row[name] items[id] [click here]",
        "GET /users/{id}/orders with ${name}, ${{ secrets.name }} or --user <name>",
        "> Dear [Customer Name], see attached.",
        "Thanks for the attached screenshot. I can't see the attachment. Make sure the file is attached.",
        "I have attached the credit to your account. The cable is attached to the dock. No file is attached.",
        "Support <support@example.test>",
    ],
)
def test_ordinary_prose_and_code_raise_nothing(text):
    assert codes(text) == []


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.name)
def test_real_templates_raise_nothing(template):
    assert codes(template.read_text(), "html") == []


@pytest.mark.parametrize(
    ("html", "found"),
    [
        ('<img src="cid:logo">', ["no_picture"]),
        ('<a href="https://example.test/{{id}}">Pay</a>', ["placeholder"]),
        ("<pre>{{name}}</pre><blockquote><code>x</code>See attached</blockquote>", []),
    ],
)
def test_html_is_read_as_its_recipient_would(html, found):
    assert codes(html, "html") == found


def test_a_file_may_hold_anything():
    assert codes("Dear {{name}}", kind="file") == []


@pytest.mark.parametrize("piece", ["[", "[a ", "{{", "**a", "`", "\\", "(' ", "if see attached ", "|---", "<code"])
def test_large_input_costs_little(piece):
    started = time.process_time()
    codes(piece * (5_000_000 // len(piece)))
    assert time.process_time() - started < 5
