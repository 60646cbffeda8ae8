"""Times whatever a file of results still lacks."""

import queue
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from .cases import Case
from .errors import RunError, UnavailableError
from .isolation import IsolatedProcess
from .peers import BASELINE, OURS, UNFUSED, VARIANTS, YARDSTICK, Peer, is_ours, list_native
from .results import Results, Row, Timing
from .worker import Worker

# Named, since only other processes may import torch.
TIME_PEER = f"{__package__}.peer_timing:time_peer"
LOAD_PEER = f"{__package__}.peer_timing:load_peer"
WARM_PEER = f"{__package__}.peer_timing:warm_peer"


@dataclass(frozen=True)
class Omission:
    """Why a row is missing. Without a case, all of the peer's are."""

    peer: str
    case: Case | None
    reason: str


class Run:
    def __init__(
        self,
        worker: Worker,
        results: Results,
        cases: Sequence[Case],
        peers: Sequence[Peer],
        variants: Sequence[str],
        baseline: Worker | None = None,
    ) -> None:
        self.worker = worker
        self.baseline = baseline
        self.results = results
        self.variants = variants
        self.descriptions = {case: worker.describe(case) for case in cases}
        self.omissions: list[Omission] = []
        self.saved_layer: object = None

        opened = worker.open()
        self.card: str = opened["card"]
        self.versions = dict.fromkeys([OURS, UNFUSED, *VARIANTS.values()], str(opened["version"]))
        if baseline:
            self.versions[BASELINE] = str(baseline.open()["version"])
        if "cublas" in opened:
            self.versions[YARDSTICK] = opened["cublas"]
        else:
            self.omissions.append(Omission(YARDSTICK, None, opened["no_cublas"]))
        self.peers = [peer for peer in peers if any(case.scheme in peer.schemes for case in cases)]
        for peer in self.peers:
            if version := peer.find_version():
                self.versions[peer.name] = version
            else:
                needs = " and ".join(dict.fromkeys(["torch", peer.package]))
                self.omissions.append(Omission(peer.name, None, f"needs {needs} installed"))
        results.check_origin(self.card, self.versions)

    def is_due(self, case: Case, name: str) -> bool:
        return name in self.versions and (case, name) not in self.results.rows

    def list_due_native(self, case: Case) -> list[str]:
        names = [*list_native(case, self.variants), BASELINE]
        return [name for name in names if self.is_due(case, name)]

    def find_worker(self, name: str) -> tuple[Worker, str]:
        """And what it calls that kernel."""
        return (self.baseline, OURS) if self.baseline and name == BASELINE else (self.worker, name)

    def list_due_peers(self, case: Case) -> list[Peer]:
        able = [peer for peer in self.peers if case.scheme in peer.schemes]
        return [peer for peer in able if self.is_due(case, peer.name)]

    def compile(self, cases: Sequence[Case], jobs: int, timer: IsolatedProcess) -> None:
        """Compiles ahead, since other work on the card or the host would disturb a timing."""
        native = defaultdict(list)
        for case in cases:
            for worker, name in map(self.find_worker, filter(is_ours, self.list_due_native(case))):
                native[worker].append((case, name))
        foreign = [
            (case, peer) for case in cases for peer in self.list_due_peers(case) if peer.compiles
        ]
        # Neighbouring M share a kernel, which several processes would compile or wait for at once.
        foreign.sort(key=lambda use: use[0].m)
        processes = [IsolatedProcess() for _ in range(jobs)]
        idle: queue.SimpleQueue[IsolatedProcess] = queue.SimpleQueue()
        for process in processes:
            idle.put(process)

        def warm(case: Case, peer: Peer) -> None:
            process = idle.get()
            try:
                process.call(WARM_PEER, peer.adapter, case, self.descriptions[case])
            finally:
                idle.put(process)

        def start_timer() -> None:
            due = {peer.adapter for case in cases for peer in self.list_due_peers(case)}
            for adapter in sorted(due):
                timer.call(LOAD_PEER, adapter)

        pool = ThreadPoolExecutor(jobs + len(native) + 1)
        try:
            tasks = [pool.submit(worker.compile, uses) for worker, uses in native.items()]
            tasks.append(pool.submit(start_timer))
            tasks += [pool.submit(warm, *use) for use in foreign if jobs]
            for task in tqdm(as_completed(tasks), "compiling", len(tasks), disable=None):
                # It will fail again, and be reported, when it is timed.
                with suppress(RunError):
                    task.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in processes:
                process.close()

    def prepare(self, case: Case) -> None:
        """Two builds make their operands at once, and both finish before either is timed."""
        if self.baseline and {OURS, BASELINE} <= set(self.list_due_native(case)):
            with ThreadPoolExecutor() as pool:
                tasks = [pool.submit(each.prepare, case) for each in (self.worker, self.baseline)]
            for task in tasks:
                # It will fail again, and be reported, when it is timed.
                with suppress(RunError):
                    task.result()

    def time_native(self, case: Case, name: str) -> Timing:
        worker, kernel = self.find_worker(name)
        answer = worker.time(case, kernel)
        if answer["note"]:
            tqdm.write(f"warning: {name}, {case}: {answer['note']}", sys.stderr)
        return Timing(*(answer[field.name] for field in fields(Timing)))

    def share_operands(self, case: Case, folder: Path) -> tuple[Path, Path]:
        weights, batch = folder / "weights.safetensors", folder / "batch.safetensors"
        saved, self.saved_layer = self.saved_layer == case.layer, None
        self.worker.save(case, batch, None if saved else weights)
        self.saved_layer = case.layer
        return weights, batch

    def time_case(self, case: Case, process: IsolatedProcess, folder: Path) -> dict[str, Timing]:
        self.prepare(case)
        timings = {}
        for name in self.list_due_native(case):
            try:
                timings[name] = self.time_native(case, name)
            except RunError as error:
                self.omissions.append(Omission(name, case, str(error)))
        files = None
        for peer in self.list_due_peers(case):
            try:
                files = files or self.share_operands(case, folder)
                timing = process.call(TIME_PEER, peer.adapter, case, self.descriptions[case], files)
                assert isinstance(timing, Timing)
                timings[peer.name] = timing
            except UnavailableError as error:
                del self.versions[peer.name]
                self.omissions.append(Omission(peer.name, None, str(error)))
            except RunError as error:
                self.omissions.append(Omission(peer.name, case, str(error)))
        return timings

    def finish(self, jobs: int) -> None:
        cases = [
            case
            for case in self.descriptions
            if self.list_due_native(case) or self.list_due_peers(case)
        ]
        with TemporaryDirectory(prefix="qgemm-") as folder, closing(IsolatedProcess()) as process:
            self.compile(cases, jobs, process)
            total = len(self.descriptions)
            with tqdm(cases, "timing", total, initial=total - len(cases), disable=None) as progress:
                for case in progress:
                    progress.set_postfix_str(str(case))
                    self.results.add(
                        Row(case, name, self.versions[name], self.card, timing)
                        for name, timing in self.time_case(case, process, Path(folder)).items()
                    )
