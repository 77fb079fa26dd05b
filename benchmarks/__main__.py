import argparse
import asyncio
import resource
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack, closing

import uvloop

from benchmarks import measures, systems
from benchmarks.wire import Receiver
from tests import postgres

MEASURES = measures.COMPARED | measures.SENDOFF_ONLY
WARM_UP = 100

parser = argparse.ArgumentParser("make bench ARGS=", description=sys.modules[__package__].__doc__)
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"default: all of {', '.join(MEASURES)}")
parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
parser.add_argument("--alone", action="store_true", help="leave out the peers")
options = parser.parse_args()
if unknown := set(options.measures) - set(MEASURES):
    parser.error(f"no such measure: {', '.join(unknown)}")


async def measure(name: str, system_name: str, database_url: str | None) -> measures.Figures:
    receiver = Receiver()
    with systems.start(system_name, database_url, await receiver.start(), name) as system:
        await measures.cycles(system, receiver, WARM_UP)
        await asyncio.sleep(1)
        return await MEASURES[name](system, receiver)


def compare(database: str) -> None:
    """The systems take turns within each round, so that a slow spell of the machine hits them all."""
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        server = stack.enter_context(closing(postgres.Server(durable=True))) if database == "postgresql" else None
        for _ in range(options.rounds):
            for name in options.measures or MEASURES:
                peers = systems.PEERS if name in measures.COMPARED and not options.alone else ()
                for system in ("sendoff", *peers):
                    url = server and postgres.create_database(server.url("postgres"))
                    for figure, value in uvloop.run(measure(name, system, url)).items():
                        found[figure, system].append(value)
                        print(f"  {database} {system} {figure}: {value:.1f}", file=sys.stderr)
    print(f"\n{database}: median (least to most) of {options.rounds}")
    for (figure, system), values in sorted(found.items()):
        print(
            f"{figure:36}{system:11}{statistics.median(values):8.1f}  ({min(values):.1f} to {max(values):.1f})",
            flush=True,
        )


_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
for chosen in [options.database] if options.database else ["sqlite", "postgresql"]:
    compare(chosen)
