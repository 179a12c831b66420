"""Random faults on four real hosts. `make chaos` runs many; the tests run a few."""

import collections
import os
import random
import time

from harness import until

FAULTS = int(os.environ.get("CHAOS_FAULTS", 20))
SEED = int(os.environ.get("CHAOS_SEED", 1))
TASKS = 8

# It holds a lock that all hosts share, as does a child in a session of its own, and notes how many
# bytes it has written. So a second life, or a missing byte, is seen without rankmux's help.
TASK = """
import fcntl, os, subprocess, sys, time
shared, rank, attempt = sys.argv[1], os.environ["RANK"], os.environ["RANKMUX_ATTEMPT"]
lock = os.open(f"{shared}/lock.{rank}", os.O_CREAT | os.O_RDWR)
try:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    tally = os.open(f"{shared}/tally.{rank}.{attempt}", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
except OSError:
    os.close(os.open(f"{shared}/twice.{rank}.{attempt}", os.O_CREAT))
    raise
subprocess.Popen(["sleep", "9999"], pass_fds=[lock], start_new_session=True)
written = 0
for number in range(10**9):
    line = b"%s %s %d " % (rank.encode(), attempt.encode(), number) + bytes(range(number % 256)) + b"\\n"
    while line:
        count = os.write(1, line)
        line, written = line[count:], written + count
        os.pwrite(tally, b"%20d" % written, 0)
    time.sleep(0.01)
"""


def stream(rank, attempt, length):
    out = bytearray()
    number = 0
    while len(out) < length:
        out += b"%d %d %d " % (rank, attempt, number) + bytes(range(number % 256)) + b"\n"
        number += 1
    return bytes(out[:length])


class Chaos:
    def __init__(self, cluster, ml):
        self.cluster, self.ml = cluster, ml
        self.random = random.Random(SEED)
        self.counts = collections.Counter()
        self.kinds = [getattr(self, name) for name in dir(self) if name.startswith("fault_")]
        self.beheaded = set()  # attempts whose keeper died, with whatever it had not yet spooled
        self.requests = []

    def strike(self):
        fault = self.random.choice(self.kinds)
        self.counts[fault.__name__[6:]] += 1
        fault(self.random.choice(self.cluster.NODES))
        time.sleep(self.random.choice([0, 0, 0.02, 0.3]))

    def kill(self, host, pattern, flags=""):
        self.cluster.sh(host, f"pkill -KILL -u ml {flags} '{pattern}'", check=False)

    def fault_cut(self, node):
        self.cluster.bed("cut", node)
        if self.random.random() < 0.2:
            time.sleep(10)  # long enough for both ends to give the link up

    def fault_cut_and_reset(self, node):
        self.cluster.bed("cut", node)
        self.kill(node, "^sshd")

    def fault_reset(self, node):
        self.kill(node, "^sshd")

    def fault_kill_agent(self, node):
        self.kill(node, "rankmux-agent")

    def fault_kill_keeper(self, node):
        self.behead(node, lambda: self.kill(node, "rankmux-keeper", "-o"))

    def fault_kill_task(self, node):
        self.kill(node, "^python3", "-n")

    def fault_reboot_host(self, node):
        self.behead(node, lambda: self.cluster.reboot(node))

    def fault_kill_supervisor(self, node):
        self.kill("head", "^rankmux supervise", "-f")

    def fault_reboot_head(self, node):
        self.cluster.reboot_head()

    def fault_restart_all(self, node):
        self.requests.append(self.ml.spawn("restart"))

    def fault_restart_some(self, node):
        self.requests.append(self.ml.spawn("restart", "-t", f"@{node}"))

    def behead(self, node, blow):
        def running():
            found = self.cluster.path.glob(f"hosts/{node}/var-tmp/rankmux-*/*-?/*.*")
            return {tuple(map(int, path.name.split("."))) for path in found}

        self.beheaded |= running()
        blow()
        self.beheaded |= running()

    def all_print(self):
        status = self.ml.status()
        assert status["exit_code"] is None, status
        now = [(task["attempt"], os.path.getsize(self.log_of(task))) for task in status["tasks"]]
        self.first = [a if a and a[0] == b[0] else b for a, b in zip(self.first, now)]
        running = all(task["state"] == "running" for task in status["tasks"])
        return running and all(a[1] < b[1] for a, b in zip(self.first, now))

    def log_of(self, task):
        return self.ml.runs / "job.1" / "logs" / f"{task['id']}.log"

    def recover(self):
        for node in self.cluster.NODES:
            self.cluster.bed("heal", node)
        self.first = [None] * TASKS
        until(self.all_print, self.ml.status)


def test_chaos(cluster, ml, capsys):
    shared = cluster.shared / f"chaos-{SEED}"
    shared.mkdir()
    shared.chmod(0o1777)
    (shared / "task.py").write_text(TASK)
    policy = "restart-all" if SEED % 2 else "restart-task"
    flags = ["-w", "node[1-4]:2", "--max-restarts=9999", f"--on-failure={policy}", "--grace=2s"]
    ml.start(f"exec python3 {shared}/task.py {shared}", *flags)

    chaos = Chaos(cluster, ml)
    while (done := sum(chaos.counts.values())) < FAULTS:
        for _ in range(min(chaos.random.randint(1, 4), FAULTS - done)):
            chaos.strike()
        chaos.recover()
        if done % 3 == 0:
            ml("restart", code=None)  # which starts the growing pauses afresh
    for request in chaos.requests:
        request.communicate()
    chaos.recover()
    ml("kill")
    cluster.await_clean()

    assert not list(shared.glob("twice.*"))
    assert ml.tasks("lost_bytes") == [0] * TASKS
    compared = attempts = unspooled = 0
    for rank, latest in enumerate(ml.tasks("attempt")):
        logs = [ml("logs", "--raw", "-t", rank, "--attempt", n).raw for n in range(latest + 1)]
        assert b"".join(logs) == (ml.runs / "job.1" / "logs" / f"worker.{rank}.log").read_bytes()
        for attempt, log in enumerate(logs):
            tally = shared / f"tally.{rank}.{attempt}"
            written = int(tally.read_text() or 0) if tally.exists() else 0
            exact = stream(rank, attempt, len(log))
            if (rank, attempt) in chaos.beheaded and len(log) < written:
                unspooled += written - len(log)
            else:
                assert len(log) >= written, (rank, attempt)
            assert log == exact, (rank, attempt)
            compared, attempts = compared + len(log), attempts + 1
    if "CHAOS_FAULTS" in os.environ:
        with capsys.disabled():
            print(f"\nseed {SEED}, {policy}: {dict(chaos.counts)}")
            print(
                f"{FAULTS} faults, {attempts} attempts, {compared} bytes compared: none lost or doubled,"
            )
            print(
                f"but for {unspooled} that died with their keeper; no process left, no task alive twice"
            )
