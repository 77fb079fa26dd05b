import argparse
import shutil
import sys
import tempfile
import time

from tests.campaign import running, sabotage

parser = argparse.ArgumentParser("make campaign ARGS=", description=sys.modules[__package__].__doc__)
parser.add_argument("--operations", type=int, default=3000, help="on each database; default: %(default)s")
parser.add_argument("--kills", type=int, default=30, help="on each database; default: %(default)s")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
parser.add_argument("--without", choices=sabotage.GUARDS, help="remove this guard; the campaign should then fail")
options = parser.parse_args()

failed = False
for database in [options.database] if options.database else ["sqlite", "postgresql"]:
    home, began = tempfile.mkdtemp(prefix="sendoff-campaign-"), time.monotonic()
    verdict = running.run(
        home,
        on_postgres=database == "postgresql",
        operations=options.operations,
        kills=options.kills,
        seed=options.seed,
        without=options.without,
        progress=lambda done: print(f"\r{done:,} of {options.operations:,}", end="", file=sys.stderr),
    )
    print(f"\n{database}, seed {options.seed}, {time.monotonic() - began:.0f} s\n{verdict}\n", flush=True)
    if verdict.violations:
        failed = True
        print(f"The home and its log are kept in {home}")
    else:
        shutil.rmtree(home)
sys.exit(failed)
