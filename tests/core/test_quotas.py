import math
import os

import pytest
import torch

from impasto.core.system import quotas
from impasto.cpu import threads

MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V2 = "30 20 0:26 / {}/sys rw - cgroup2 cgroup2 rw"
V1 = (
    "30 20 0:26 /docker/a {0}/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "31 20 0:27 /docker/a {0}/memory rw - cgroup cgroup rw,memory"
)
V1_GROUPS = "4:memory:/docker/a\n3:cpuset:/\n1:cpu,cpuacct:/docker/a\n0::/"


@pytest.mark.parametrize(
    ("mounts", "groups", "files", "cores", "memory"),
    [
        (V2, "0::/", {"sys/cpu.max": "150000 100000", "sys/memory.max": "700000000"}, 1.5, 7e8),
        (V2, "0::/", {"sys/cpu.max": "max 100000", "sys/memory.max": "max"}, math.inf, MACHINE),
        (
            V2,
            "0::/pod/box",
            {
                "sys/pod/cpu.max": "50000 100000",
                "sys/pod/box/cpu.max": "200000 100000",
                "sys/pod/box/memory.high": "900000000",
                "sys/other/memory.max": "1",
            },
            0.5,
            9e8,
        ),
        (
            V1,
            V1_GROUPS,
            {
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "800000000",
            },
            3,
            8e8,
        ),
        (
            V1,
            V1_GROUPS,
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "9223372036854771712",
            },
            math.inf,
            MACHINE,
        ),
    ],
)
def test_the_tightest_limit_binds(tmp_path, monkeypatch, mounts, groups, files, cores, memory):
    for name, text in (files | {"cgroup": groups, "mountinfo": mounts.format(tmp_path)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(quotas, "PROC", tmp_path)
    assert (quotas.cpu_quota(), quotas.memory_limit()) == (cores, memory)


@pytest.mark.parametrize(
    ("quota", "asked", "expected"),
    [(2.5, None, 3), (0.3, None, 1), (math.inf, None, 8), (2, "8", 8)],
)
def test_the_pool_fits_the_quota_unless_the_user_sized_it(monkeypatch, quota, asked, expected):
    count = [8]
    monkeypatch.setattr(torch, "get_num_threads", lambda: count[-1])
    monkeypatch.setattr(torch, "set_num_threads", count.append)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if asked:
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
    threads.fit_threads_to_quota.__wrapped__()
    assert count[-1] == expected
