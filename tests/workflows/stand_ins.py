"""The far side of the two examples."""

from tests.fakes.http import Answer
from tests.workflows.graphs import EXAMPLES

DIGEST = "Rain ends the drought: https://news.example/rain\nChip prices fall 12%: https://news.example/chips"
MEMO = {"headline": "Revenue up 8%", "summary": "Revenue was 120 million in Q3.", "risks": ["Debt of 45 million"]}


def example_config(receiver, slack, mailbox, model):
    """The examples' own sendoff.toml, pointed at local servers."""
    text = (EXAMPLES / "sendoff.toml").read_text()
    for old, new in {
        **{f"https://{host}.example": f"{receiver.url}/{host}" for host in ("news", "markets", "filings")},
        'adapter = "http"': 'adapter = "http"\nretry = { backoff = 0 }',
        '{ env = "SLACK_BOT_TOKEN" }': f'"{slack.bot_token}"',
        "https://slack.com/api/": slack.api_url,
        "port = 1025": f"port = {mailbox.port}",
        "http://127.0.0.1:8080": model.url,
        'model = "qwen"': 'model = "qwen"\ninput_price = 3\noutput_price = 15',
    }.items():
        assert old in text
        text = text.replace(old, new)
    return text


def serve_data(receiver):
    """The market news is down, and so is its fallback."""
    receiver.script("/world", Answer(200, [{"title": "Rain ends the drought", "url": "https://news.example/rain"}]))
    receiver.script(
        "/technology", Answer(200, [{"title": "Chip prices fall 12%", "url": "https://news.example/chips"}])
    )
    receiver.script("/headlines", 503)
    receiver.script("/headlines/delayed", 503)
    receiver.script("/companies/ACME/filings", Answer(200, {"filings": [{"id": "q3"}, {"id": "debt"}]}))
    receiver.script("/filings/q3", Answer(200, {"text": "Revenue was 120 million in Q3, up 8%."}))
    receiver.script("/filings/debt", Answer(200, {"text": "Debt stands at 45 million."}))
