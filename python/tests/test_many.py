"""Many fits: serial, and on a real Dask cluster that loses a worker."""

import os
import signal
import sys
from functools import partial

import cloudpickle
import latentfem as lf
import numpy as np
import pytest
from distributed import Client, LocalCluster


def die_once(marker, stage, share, message):
    """Kills the worker, from within a fit, unless one has been killed already."""
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(cooling, log, tmp_path):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    cases = {
        **{("site", rows): {"data": log[:rows]} for rows in (20, 30, 40)},
        **{("seed", seed): {"seed": seed, "draws": 2} for seed in (1, 2)},
        **{("start", k): {"set": {"parameters.k": f"learn({k})"}} for k in (0.1, 1)},
        **{("fold", k): {"set": {"method.fold": [k, 2]}} for k in (1, 2)},
    }
    serial = lf.fit_many(cooling, cases, log)
    marker = tmp_path / "killed"
    cases["seed", 1]["progress"] = partial(die_once, marker)
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
        spread = lf.fit_many(cooling, cases, log, executor=client.get_executor())
        assert int(marker.read_text()) not in client.run(os.getpid).values()
    assert list(spread) == list(cases)
    for key, result in spread.items():
        assert result.files["fields.npz"] == serial[key].files["fields.npz"]
        for part in ("parameters", "checks"):
            assert result.summary[part] == serial[key].summary[part]


def test_a_failed_case_loses_no_other(cooling, log):
    with pytest.raises(lf.CasesFailed, match="1 of 3 .* Case 1: .*no column") as caught:
        lf.fit_many(cooling, [{"data": own} for own in (log, log[["t"]], log[:30])])
    assert [type(own) for own in caught.value.results] == [lf.Result, lf.InputError, lf.Result]


def test_a_fold_is_a_fit_without_its_block(cooling, log):
    folds = lf.cross_validate(cooling, log, folds=3)
    block = log.index // 20 == 1
    blind = lf.fit(cooling, log.assign(probe=log.probe.mask(block)))
    assert folds[1].summary["parameters"] == blind.summary["parameters"]
    assert list(folds[1].predictions["left_out"][block]) == list(log.probe[block])
    misses = (log.probe - blind.predictions["mean"])[block]
    assert folds[1].summary["checks"]["fold"]["rms_error"] == pytest.approx(
        np.sqrt(np.mean(misses**2))
    )
    assert [fold.summary["checks"]["fold"]["readings"] for fold in folds] == [20] * 3
