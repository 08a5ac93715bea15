"""Workers on Postgres: a soak under faults, throughput, the time to take over, and resources.

Each part starts its own Postgres server, desk and workers, all on loopback. The model is scripted,
so this measures the harness and not any model. The exit status is 1 if the soak finds a duplicate,
a false success or a task that is not accounted for.
"""

import argparse
import signal
from statistics import median

from surefoot.core import InputError, needs_extra

from .cluster import NOT_INSTALLED, Cluster, find_binaries

__all__ = ["NOT_INSTALLED", "Cluster", "configure", "find_binaries", "run"]

MODEL_SECONDS = 0.5
SOAK_TAKEOVER_SECONDS = 3  # short, so that many freezes outlast it
TASKS_FOR_EACH_SLOT = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=list(_PARTS))
    parser.add_argument("--tasks", type=int, default=2000, help="in the soak (default 2000)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--limit", type=float, default=1200, help="seconds that the soak may take (default 1200)"
    )
    parser.add_argument(
        "--concurrency", type=int, default=2, help="of each worker, for throughput (default 2)"
    )


def run(args: argparse.Namespace) -> int:
    if not (1 <= args.tasks <= 10_000 and 1 <= args.concurrency <= 128):
        raise InputError("Give 1 to 10,000 --tasks, and a --concurrency of 1 to 128.")
    with needs_extra("postgres"):
        import procrastinate  # noqa: F401

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left behind
    print("The model is scripted: these figures are about the harness alone.", flush=True)
    return max([part(args) for name, part in _PARTS.items() if args.only in (None, name)])


def _soak(args: argparse.Namespace) -> int:
    from .faults import WORKERS, soak
    from .rig import open_rig

    takeover = SOAK_TAKEOVER_SECONDS
    with (
        Cluster() as cluster,
        open_rig(
            cluster.url(), orders=args.tasks, concurrency=8, latency=0.05, takeover=takeover
        ) as rig,
    ):
        found = soak(rig, cluster, seed=args.seed, takeover=takeover, limit=args.limit)
    print(f"\nSoak: {found.tasks} tasks, {WORKERS} workers, {found.seconds:.0f} s")
    counted = {
        "faults": found.faults,
        "statuses": found.statuses,
        "writes settled by": found.settled_by,
    }
    for title, counts in counted.items():
        print(f"  {title}: " + ", ".join(f"{n} {name}" for name, n in counts.most_common()))
    print(f"  jobs taken over: {found.taken_over}, runs fenced off: {found.fenced_off}")
    print(
        f"  not accounted for: {found.unaccounted}, duplicates at the desk: {found.duplicates}, "
        f"false successes: {found.false_successes}",
        flush=True,
    )
    return 0 if found.passed else 1


def _throughput(args: argparse.Namespace) -> int:
    from .rig import open_rig
    from .speed import throughput

    print(f"\nThroughput: a model of {MODEL_SECONDS:g} s, {args.concurrency} tasks at once in each")
    rates = {}
    for workers in (1, 4):
        orders = workers * args.concurrency * TASKS_FOR_EACH_SLOT
        with (
            Cluster() as cluster,
            open_rig(
                cluster.url(), orders=orders, concurrency=args.concurrency, latency=MODEL_SECONDS
            ) as rig,
        ):
            rates[workers] = rate = throughput(rig, workers)
        print(
            f"  workers: {workers}, tasks a second: {rate:.2f} ({rate / rates[1]:.2f}x)", flush=True
        )
    return 0


def _takeover(args: argparse.Namespace) -> int:
    from .rig import open_rig
    from .speed import takeover

    print("\nTakeover, with default settings")
    for number in (signal.SIGKILL, signal.SIGSTOP):
        with (
            Cluster() as cluster,
            open_rig(cluster.url(), orders=5, concurrency=4, latency=MODEL_SECONDS) as rig,
        ):
            times = takeover(rig, number)
        spread = f"{min(times):.1f} to {max(times):.1f} s in {len(times)} tries"
        print(f"  after {number.name}: median {median(times):.1f} s ({spread})", flush=True)
    return 0


def _resources(args: argparse.Namespace) -> int:
    from .resources import for_each_task
    from .rig import open_rig

    with (
        Cluster() as cluster,
        open_rig(cluster.url(), orders=420, concurrency=16, latency=MODEL_SECONDS) as rig,
    ):
        used = for_each_task(rig, cluster.url())
    print("\nEach task takes " + ", ".join(f"{n:.0f} {what}" for what, n in used.items()))
    return 0


_PARTS = {"soak": _soak, "throughput": _throughput, "takeover": _takeover, "resources": _resources}
