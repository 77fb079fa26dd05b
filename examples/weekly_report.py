"""Read the week's figures, save a report, have it approved, and mail it.

    python examples/weekly_report.py examples/figures.csv reports hana@example.test

Kill it at any point and run it again: there is one report and one mail. It needs a channel named `mail`.
"""

import argparse
import csv
import hashlib
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from sendoff_client import Sendoff, Unavailable


@dataclass
class Report:
    file: str
    version: str
    text: str


def read_figures(source: Path) -> dict[str, Decimal]:
    with source.open(newline="", encoding="utf-8-sig") as file:
        return {row["region"]: Decimal(row["revenue"]) for row in csv.DictReader(file)}


def save_report(folder: Path, week: str, figures: dict[str, Decimal]) -> Report:
    lines = [f"- {region}: {revenue:,}" for region, revenue in figures.items()] or ["There were no sales."]
    text = "\n".join([f"# Revenue in {week}", "", *lines, "", f"Total: {sum(figures.values()):,}", ""])
    # A step runs again if the process dies before it is recorded. The name comes from the week, not from
    # the clock, and the file appears whole, so the second save replaces the first.
    folder.mkdir(parents=True, exist_ok=True)
    draft, path = folder / f".{week}.draft", folder / f"{week}.md"
    draft.write_text(text, "utf-8")
    draft.replace(path)
    return Report(path.name, hashlib.sha256(text.encode()).hexdigest()[:12], text)


def main() -> int:
    parser = argparse.ArgumentParser(description="Mail the weekly report, once.")
    parser.add_argument("figures", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("recipient")
    parser.add_argument("--week", default=datetime.now(UTC).strftime("%G-W%V"))
    given = parser.parse_args()

    sendoff = Sendoff()
    run = sendoff.run(f"weekly-report/{given.week}")
    try:
        figures = run.step("read figures", read_figures, given.figures, unavailable_on=OSError)
    except Unavailable:
        print(run.summary())  # an unreadable source must not be mailed as a week without sales
        return 1
    report = run.step("save report", save_report, given.folder, given.week, figures)

    mail = {"to": given.recipient, "subject": f"Weekly report {given.week}", "text": report.text}
    operation = run.submit("mail", "mail", mail, reason=f"Saved as {report.file}, version {report.version}.")
    if operation.state == "pending":
        print(f"Approve it at {operation.url}", flush=True)
    operation = sendoff.wait(operation)
    print(operation.message, run.summary(), sep="\n")
    return 0 if operation.sent else 1


if __name__ == "__main__":
    sys.exit(main())
