import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks.slots import ResourcePool
from tests.flows.services import TIMEOUT_S


def record_holders(acquire, expected_count):
    """Run stages that stay in `acquire` until `expected_count` have entered. Return all holders at each entry."""
    barrier, holders, snapshots = threading.Barrier(expected_count, timeout=TIMEOUT_S), [], []

    def run_stage(_):
        with acquire() as environment:
            holders.append(environment)
            snapshots.append(list(holders))
            barrier.wait()
            holders.remove(environment)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(run_stage, range(120)))
    return snapshots


def test_acquire_cores_reserves_one_core():
    assert max(map(len, record_holders(ResourcePool(core_count=3, gpus=[], thread_count=3).acquire_cores, 3))) == 3


@pytest.mark.parametrize(("thread_count", "expected_count"), [(1, 4), (2, 2), (3, 1), (64, 1)])
def test_acquire_device_reserves_a_core_per_thread_without_gpu(thread_count, expected_count):
    snapshots = record_holders(
        ResourcePool(core_count=4, gpus=[], thread_count=thread_count).acquire_device, expected_count
    )
    assert max(snapshots, key=len) == [{}] * expected_count


def test_acquire_device_assigns_each_gpu_to_one_stage():
    snapshots = record_holders(ResourcePool(core_count=8, gpus=["2", "5"], thread_count=8).acquire_device, 2)
    gpu_sets = {tuple(sorted(environment["CUDA_VISIBLE_DEVICES"] for environment in holders)) for holders in snapshots}
    assert gpu_sets - {("2",), ("5",)} == {("2", "5")}
