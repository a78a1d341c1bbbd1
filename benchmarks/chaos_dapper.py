"""The baseline: DAPPER's square-root ensemble filter. Prints its seconds for each reading.

Arguments: MODEL MEMBERS ITERATIONS INFLATION READINGS SEED
"""

import importlib
import sys
import time

import dapper
from dapper import da_methods
from dapper.tools import progressbar


def main(name: str, members: str, iterations: str, inflation: str, stops: str, seed: str) -> None:
    # In its favour, it computes no statistic but the error.
    progressbar.disable_progbar, dapper.rc.comps["error_only"] = True, True
    model = importlib.import_module(f"dapper.mods.{name}").HMM
    model.tseq.BurnIn, model.tseq.Ko = 0, int(stops) - 1
    dapper.set_seed(int(seed))
    kind = da_methods.EnKF if iterations == "1" else da_methods.iEnKS
    method, data = kind("Sqrt", N=int(members), infl=float(inflation), rot=True), model.simulate()
    began = time.perf_counter()
    method.assimilate(model, *data, liveplots=False)
    print((time.perf_counter() - began) / int(stops))


if __name__ == "__main__":
    main(*sys.argv[1:])
